"""Windows' rules for files, on Linux: its line ends, its names, and its locks on files in use."""

import errno
import io
import os
import re
import sys
from contextlib import suppress

FORBIDDEN = re.compile(r'[<>:"|?*]|[. ](/|$)|/(con|prn|aux|nul|com\d|lpt\d)(\.|/|$)', re.IGNORECASE)


def files_in_use():
    """The files that this process has open or mapped. filelock keeps its own rules."""
    with open("/proc/self/maps", "rb") as maps:
        found = {os.fsdecode(line.split(maxsplit=5)[-1].rstrip(b"\n")) for line in maps}
    for descriptor in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            found.add(os.readlink(f"/proc/self/fd/{descriptor}"))
    return {file for file in found if not file.endswith(".lock")}


def refusing_files_in_use(function):
    """Windows neither deletes, renames nor replaces such a file, nor renames its folder."""

    def guarded(*paths, **options):
        if sys._getframe(1).f_globals["__name__"] == "tempfile":  # It has other ways on Windows.
            return function(*paths, **options)
        folder = options.get("dir_fd")
        start = "" if folder is None else f"/proc/self/fd/{folder}"
        places = tuple(os.path.realpath(os.path.join(start, path)) + "/" for path in paths)
        if any(f"{file}/".startswith(places) and os.path.isfile(file) for file in files_in_use()):
            raise PermissionError(errno.EACCES, "Access is denied", os.fspath(paths[0]))
        return function(*paths, **options)

    return guarded


def refusing_forbidden_names(function):
    def guarded(path, *arguments, **options):
        if not isinstance(path, int) and FORBIDDEN.search(os.path.abspath(os.fsdecode(path))):
            raise OSError(errno.EINVAL, "Invalid argument", os.fspath(path))
        return function(path, *arguments, **options)

    return guarded


def pretend_locks_and_line_ends(patch=setattr):
    patch(os, "linesep", "\r\n")
    for name in ("rename", "replace", "remove", "unlink"):
        patch(os, name, refusing_files_in_use(getattr(os, name)))


def pretend_names(patch=setattr):
    patch(io, "open", refusing_forbidden_names(io.open))
    patch(os, "mkdir", refusing_forbidden_names(os.mkdir))
