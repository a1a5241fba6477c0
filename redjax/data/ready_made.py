"""Finding ready-made pairs: which files of a folder are stego images of which covers.

A cover lies below a folder called `cover` or `covers`. A file of the same name is its stego image
if it lies in the same folders but for that one, and in some more. Those say what kind it is:

    Cover/1.jpg          UERD/1.jpg                 the kind "UERD"
    train/cover/1.png    train/stego/hill/1.png     "stego/hill"
"""

import itertools
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

SPLIT_FOLDERS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_COVER_FOLDERS, _STEGO_FOLDERS = {"cover", "covers"}, {"stego", "stegos"}
# The most folders in a kind, as in stego/METHOD/PAYLOAD/SEED.
_DEEPEST_KIND = 4

_Place = tuple[tuple[str, ...], str]


def _folders(name: str) -> tuple[str, ...]:
    return PurePosixPath(name.lower()).parts[:-1]


def _stem(name: str) -> str:
    return PurePosixPath(name.lower()).stem


def is_called_stego(kind: str) -> bool:
    return not _STEGO_FOLDERS.isdisjoint(kind.lower().split("/"))


def _is_cover(name: str) -> bool:
    roles = (folder for folder in _folders(name) if folder in _COVER_FOLDERS | _STEGO_FOLDERS)
    return next(roles, None) in _COVER_FOLDERS


def _cover_and_kind(name: str, covers: dict[_Place, str]) -> tuple[str, str] | None:
    folders, stem, written = _folders(name), _stem(name), PurePosixPath(name).parts
    extra = [place for place, folder in enumerate(folders) if folder not in SPLIT_FOLDERS]
    for count in range(1, _DEEPEST_KIND + 1):
        for chosen in itertools.combinations(extra, count):
            rest = tuple(folder for place, folder in enumerate(folders) if place not in chosen)
            if cover := covers.get((rest, stem)):
                return cover, "/".join(written[place] for place in chosen)
    return None


def match_pairs(names: Collection[str], any_folder: bool = True) -> dict[str, dict[str, str]]:
    """Return for each cover its stego images by kind, whatever their suffix or letter case.

    The result is empty for a folder of covers alone.

    Args:
        names: Paths below one folder.
        any_folder: Take stego images from folders that are not called `stego`, too.
    """
    covers: dict[_Place, str] = {}
    twins = []
    for name in filter(_is_cover, names):
        rest = tuple(folder for folder in _folders(name) if folder not in _COVER_FOLDERS)
        if covers.setdefault((rest, _stem(name)), name) != name:
            twins.append((covers[rest, _stem(name)], name))
    pairs: dict[str, dict[str, str]] = {}
    others = list(itertools.filterfalse(_is_cover, names))
    for name in others if covers else []:
        found = _cover_and_kind(name, covers)
        if found and (any_folder or is_called_stego(found[1])):
            cover, kind = found
            if (other := pairs.setdefault(cover, {}).setdefault(kind, name)) != name:
                twins.append((other, name))
    if pairs and twins:
        raise ValueError(f"{' and '.join(twins[0])} have the same name: remove one")
    if not pairs and any(not _STEGO_FOLDERS.isdisjoint(_folders(name)) for name in others):
        raise ValueError("no file in cover/ has a file of the same name in stego/")
    return pairs


def choose_kinds(kinds: Iterable[str], wanted: list[str]) -> set[str]:
    """Return the kinds that `data.stego_folders` names, by all of their folders or some."""
    chosen, kinds = set(), sorted(set(kinds))
    for name in wanted:
        found = {kind for kind in kinds if f"/{name.strip('/')}/".lower() in f"/{kind}/".lower()}
        if not found:
            raise ValueError(f"data.stego_folders={name} is none of these: {', '.join(kinds)}")
        chosen |= found
    return chosen or set(kinds)
