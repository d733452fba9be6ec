"""Finds the files of traces, and says what their paths tell."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from crowdveil.model.errors import InputError
from crowdveil.model.file_kinds import (
    DATABASES,
    JSON,
    LAYERS,
    PARQUET,
    SHEETS,
    TAR,
    TEXT,
    is_litter,
    is_litter_folder,
    kind,
)

_READ = PARQUET | LAYERS | DATABASES | JSON | SHEETS | TEXT | {".gpx", ".plt"}
# What is read together with the shapefile or the database that has the rest of its name.
_SIDE_FILE = re.compile(r"(\.(dbf|shx|sb[nx]|qix|xml|wal)|-(wal|shm|journal))$", re.IGNORECASE)
_GEOLIFE_TRIPS = "Trajectory"
_TIME = r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}\b|\d\d?:\d\d[:.\d]*|(?<![\d.])[12]\d{9,}(\.\d+)?"


class NoTraces(InputError):
    """Some input holds nothing like traces, which is only an error if no other does."""


def find_files(pattern: str | os.PathLike[str]) -> list[Path]:
    """A file, the trace files anywhere in a folder, or those that a glob matches."""
    text = os.fspath(pattern)
    path = Path(os.path.expanduser(text))  # noqa: PTH111 (Path's own raises on an unknown name)
    if text and path.is_file():
        return [path]
    matches = [path] if path.is_dir() else glob.glob(str(path), recursive=True)  # noqa: PTH207
    if not text or not matches:
        raise InputError(f"There is no file or folder {text!r}. Check the path.")
    kept = (Path(match) for match in matches if path.is_dir() or not is_litter_folder(match))
    return traces_among([file for match in kept for file in _files_in(match)], text)


def traces_among(found: Sequence[Path], source: str) -> list[Path]:
    """Goes by names alone. What may be traces is read or refused, and never left out."""
    people = {file.parent.parent for file in found if file.parent.name == _GEOLIFE_TRIPS}
    paths = sorted(set(found) - {folder / "labels.txt" for folder in people})
    mains = {str(file) for file in paths if kind(file) in LAYERS | DATABASES}
    mains |= {main[:-4] for main in mains if main.lower().endswith(".shp")}
    ending_so = (file for file in paths if _SIDE_FILE.search(file.name))
    sides = {file for file in ending_so if _SIDE_FILE.sub("", str(file)) in mains}
    files = [file for file in paths if file not in sides and not is_litter(Path(file.name))]
    if not any(kind(file) in _READ | TAR for file in files):
        raise InputError(f"{source} holds no files of a kind that crowdveil reads. Check the path.")
    unpacked = any(kind(file) in _READ for file in files)
    for file in files:
        if kind(file) in TAR and unpacked:
            doubt = "is an archive, which may be more traces or a copy of those beside it"
        elif kind(file) not in _READ | TAR:
            doubt = "may be traces, and its name does not say how to read it"
        else:
            continue
        raise InputError(
            f"{file} {doubt}. Move it away, or name the files to read, as in 'FOLDER/*.csv'. A "
            "file that is named is always read."
        )
    return files


def may_hold_fixes(text: str) -> bool:
    """Whether something with no usual names for a fix has a time and two coordinates in it."""
    rest, times = re.subn(_TIME, " ", text)
    return bool(times) and len(re.findall(r"\d[.,]\d{3,}|\d{6,}", rest)) >= 2


def own_folder(path: Path) -> Path:
    """The folder that `@folder` means. Geolife keeps a person's files in `<person>/Trajectory`."""
    folder = path.absolute().parent
    return folder.parent if folder.name == _GEOLIFE_TRIPS else folder


def partitions(path: Path) -> dict[str, str]:
    """What folders such as `user=ann` say about a file. Hive's mark for no value becomes empty."""
    pairs = (folder.split("=", 1) for folder in path.absolute().parent.parts if "=" in folder[1:])
    return {key: unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in pairs}


def _files_in(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for entry in path.iterdir():
        if not is_litter_folder(entry):
            yield from _files_in(entry)
