"""Entries in dvc.lock for the stages that have not run, without which `dvc pull` fails."""

import hashlib
from collections.abc import Collection
from pathlib import Path

import yaml

from farfield.core.files import read_text

_LOCK = Path("dvc.lock")


def lock_unrun_stages(names: Collection[str]) -> None:
    """Record empty outputs for them. DVC still runs such a stage, since its command differs."""
    locked = yaml.safe_load(read_text(_LOCK))["stages"] if _LOCK.exists() else {}
    if not Path(".dvc").is_dir() or set(names) <= set(locked):
        return
    from dvc.repo import Repo  # It takes a second.
    from dvc.utils.serialize import modify_yaml

    with Repo() as repo:
        # In DVC's cache, a folder is the JSON list of its files.
        file, folder = hashlib.md5(b"").hexdigest(), hashlib.md5(b"[]").hexdigest() + ".dir"
        repo.cache.local.add_bytes(file, b"")
        repo.cache.local.add_bytes(folder, b"[]")
        outputs = {
            stage.addressing: [out.def_path for out in stage.outs if out.use_cache]
            for stage in repo.index.stages
            if stage.addressing in names
        }
    with modify_yaml(_LOCK) as lock:
        lock.setdefault("schema", "2.0")
        for name, paths in outputs.items():
            outs = [
                {"path": path, "hash": "md5", "md5": file if Path(path).suffix else folder}
                for path in paths
            ]
            lock.setdefault("stages", {}).setdefault(name, {"cmd": "not run yet", "outs": outs})
