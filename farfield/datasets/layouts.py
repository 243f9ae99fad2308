"""Telling which folders of a path are its domain and its class, and which are only packaging."""

import logging
import re
from collections.abc import Collection, Iterable

from farfield.core.errors import FarfieldError, some_of
from farfield.datasets.manifest import NO_CLASS, check_depth, is_unlabeled, name_key

log = logging.getLogger(__name__)
Folders = tuple[str, ...]  # the folders above one file, outermost first
Tree = dict[str, "Tree"]
_SPLIT = re.compile(
    r"(seg )?(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval|crossval|trainval|holdout)"
    r"[ -]?(set|data|images)?[ -]?\d*"
)
_CONTAINERS = {"images", "imgs", "img", "jpegimages", "videos", "clips", "data"}
# When or how files arrived, which says nothing of their class.
_BATCH = re.compile(
    r"(.+ )?(batch|session|upload|import|export|delivery|backup|round)([ -]?\d.*|[ -][a-z])"
    r"|(.+ )?(batch|backup)|dcim|(.+ )?(19|20)\d\d[ .-][01]\d([ .-][0-3]\d)?( .+)?"
    r"|(more|extra|new) (data|images|photos)"
)
_UNSORTED = re.compile(r"unsorted|to[ -]?(sort|label|do)|inbox|(new|untitled) folder( \(?\d+\)?)?")
_COPY = re.compile(r"(?i)^copy of |([ _-]+copy( ?\(?\d+\)?)?| \(\d+\))$")


def read_domains(paths: Iterable[Folders]) -> dict[Folders, tuple[str, str]]:
    """The domain and class of each path. Paths that lie in no domain are left out."""
    paths = set(paths)
    domains = _find_domains(_tree(paths), ())
    if wrappers := {"/".join(place[:-1]) for place in domains} - {""}:
        log.info("the domains are the folders in %s", some_of(sorted(wrappers)))
    # A lone folder is packaging, unless another domain shows that it is a class.
    classes = {name_key(name) for tree in domains.values() if len(tree) > 1 for name in tree}
    classes = {key for key in classes if not _BATCH.fullmatch(key) and not _UNSORTED.fullmatch(key)}
    found = {}
    for domain, tree in domains.items():
        places = _find_classes(tree, domain, classes)
        for path in paths:
            if path[: len(domain)] == domain:
                found[path] = domain[-1], _class_of(path, places)
    return found


def read_class_folders(paths: Iterable[Folders], known: Iterable[str] = ()) -> dict[Folders, str]:
    """The class of each path within one domain. `known` are names that surely are classes."""
    paths = set(paths)
    places = _find_classes(_tree(paths), (), set(map(name_key, known)))
    return {path: _class_of(path, places) for path in paths}


def check_class_level(where: object, paths: Iterable[Folders], known: Collection[str]) -> None:
    """Refuse `<a>/<b>/` where both levels could be the classes, as in day/cat and night/cat."""
    paths, keys = set(paths), set(map(name_key, known))
    places = _find_classes(_tree(paths), (), keys)
    inner: dict[str, set[str]] = {name: set() for name in places.values()}
    for path in paths:
        for end in (end for end in range(len(path) + 1) if path[:end] in places):
            inner[places[path[:end]]].add(name_key(path[end]) if path[end:] else "")
    inner.pop(NO_CLASS, None)
    if len(inner) < 2 or keys & set(map(name_key, inner)) or any("" in i for i in inner.values()):
        return
    shared = [name for name in set.intersection(*inner.values()) if not _is_serial(name)]
    if len(shared) > 1:
        raise FarfieldError(
            f"{where}: the classes could be {some_of(sorted(inner))}, or the folders in each of "
            f"them, {some_of(sorted(shared))}. Name them with --classes"
        )


def _is_serial(name: str) -> bool:
    return bool(re.search(r"\d", name) or _SPLIT.fullmatch(name) or name in _CONTAINERS)


def _tree(paths: Iterable[Folders]) -> Tree:
    root: Tree = {}
    for path in sorted(paths):
        check_depth("a listed path", path)
        node = root
        for name in path:
            node = node.setdefault(name, {})
    return root


def _depth(tree: Tree) -> int:
    """The most levels below, not counting folders such as `images/`."""
    return max(
        (_depth(below) + (name_key(name) not in _CONTAINERS or len(tree) > 1)
         for name, below in tree.items()),
        default=0,
    )  # fmt: skip


def _splits(tree: Tree) -> list[str]:
    return [name for name in tree if _SPLIT.fullmatch(name_key(name))]


def _find_domains(tree: Tree, above: Folders) -> dict[Folders, Tree]:
    wrapped = len(tree) == 1 and _depth(*tree.values()) >= 2
    # `train/<class>/` beside `test/<class>/` are two domains; only a deeper tree has more.
    split = _splits(tree) == list(tree) and any(
        len(below) > 1 and _depth(below) >= 2 for below in tree.values()
    )
    if not wrapped and not split:
        return {(*above, name): below for name, below in tree.items()}
    if not wrapped:
        log.warning("the folders below %s are read as the domains", some_of(list(tree)))
    return {
        place: domain
        for name, below in tree.items()
        for place, domain in _find_domains(below, (*above, name)).items()
    }


def _find_classes(tree: Tree, above: Folders, classes: set[str]) -> dict[Folders, str]:
    """The class of each folder that is one."""
    packaging = _packaging(tree, classes) | _batches(tree, classes)
    places = {}
    for name in tree.keys() - packaging:
        original, key = _COPY.sub("", name), name_key(name)
        unsorted = _UNSORTED.fullmatch(key) and key not in classes
        places[(*above, name)] = NO_CLASS if unsorted else original if original in tree else name
    classes = classes | set(map(name_key, places.values()))
    for name in packaging:
        places |= _find_classes(tree[name], (*above, name), classes)
    return places


def _batches(tree: Tree, classes: set[str]) -> set[str]:
    """Folders that hold class folders of their own, or that have a batch's name among classes."""
    keys = {name: name_key(name) for name in tree if not is_unlabeled(name)}
    inside = {name: _names_below(tree[name]) - {key} for name, key in keys.items()}
    dated = {name for name, key in keys.items() if _BATCH.fullmatch(key)}
    names = {*keys.values(), *classes}
    plain = {key for name, key in keys.items() if name not in dated and not inside[name] & names}
    sure = {key for key in plain | classes if not _SPLIT.fullmatch(key) and key not in _CONTAINERS}
    # Numbered folders below a class, such as its clips or parts, may bear other classes' numbers.
    holding = {
        name
        for name, key in keys.items()
        if any(not (key.isdecimal() and each.isdecimal()) for each in inside[name] & sure)
        and (key not in classes or inside[name] & plain)
    }
    few = len(dated) < len(plain) or bool(plain & classes)
    return holding | {name for name in dated if (few and keys[name] not in classes) or inside[name]}


def _names_below(tree: Tree) -> set[str]:
    return set(map(name_key, tree)).union(*map(_names_below, tree.values()))


def _packaging(tree: Tree, classes: set[str]) -> set[str]:
    """Those of a domain's folders that are no classes: splits, and wrappers of one folder."""
    named = {name for name in tree if not is_unlabeled(name)}
    splits = set(_splits(tree))
    inside = {name for split in splits for name in tree[split]}
    # One folder named `train` among others is the vehicle, unless it shares folder names with them.
    alike = {name for name in named - splits if tree[name].keys() & inside}
    if len(splits) > 1 or (inside and (splits | alike == named or inside & named)):
        return splits | alike
    containers = {name for name in named if tree[name] and name_key(name) in _CONTAINERS}
    if len(named) == 1 and not containers:
        return {name for name in named if tree[name] and name_key(name) not in classes}
    return containers


def _class_of(path: Folders, places: dict[Folders, str]) -> str:
    ends = range(1, len(path) + 1)
    return next((places[path[:end]] for end in ends if path[:end] in places), NO_CLASS)
