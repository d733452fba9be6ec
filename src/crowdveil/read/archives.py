"""Unpacks tar and zip archives into a private folder, to be read like any other."""

import os
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Literal

from crowdveil.model.errors import InputError
from crowdveil.model.file_kinds import TAR, TEXT, kind, open_bytes, reading, zipped_traces
from crowdveil.model.progress import working
from crowdveil.read.files import find_files

_LEAST_FREE_BYTES = 1 << 28


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Only this user can read it. Messages name a file in it by where it came from."""
    with tempfile.TemporaryDirectory(prefix="crowdveil-") as scratch:
        try:
            yield Path(scratch)
        except InputError as error:
            error.args = (str(error).replace(scratch, ""),)
            raise


def mirrored(path: Path, scratch: Path) -> Path:
    """The same path under `scratch`, so that its folders still name people and partitions."""
    return scratch.joinpath(*Path(os.path.abspath(path)).parts[1:])  # noqa: PTH100


def unpacked(path: Path, scratch: Path, person: str | None) -> list[Path]:
    """The traces in an archive. Any other file stands for itself. `person` is from --columns."""
    folder = path.with_name(f"{path.name}.unpacked")
    folder = folder if path.is_relative_to(scratch) else mirrored(path, scratch)
    if kind(path) in TAR:
        with reading(path, "utf-8"), working(f"Unpacking {path.name}"):
            _untar(path, folder)
    elif path.suffix.lower() == ".zip":
        with reading(path, "utf-8"), zipfile.ZipFile(path) as archive:
            if any(member.flag_bits & 1 for member in archive.infolist()):
                raise InputError(f"{path} has a password. Unpack it first.")
            if _is_one_text(path, zipped_traces(archive), person):
                return [path]
            make_room(sum(member.file_size for member in archive.infolist()), path, folder)
            archive.extractall(folder)
    else:
        return [path]
    files = find_files(folder)
    if person == "@folder" and any(file.parent == folder for file in files):
        raise InputError(
            f"Some files of {path} are in no folder there, so @folder could mean the archive or "
            "the folder that it is in. Unpack it first."
        )
    return files


def _is_one_text(path: Path, members: list[str], person: str | None) -> bool:
    """Whether a zip can be streamed. How many files it holds must not change who anyone is."""
    if kind(path):  # Such as ann.csv.zip, which is refused if it holds more.
        return kind(path) in TEXT
    if len(members) != 1 or Path(members[0]).suffix.lower() not in TEXT:
        return False
    return person != "@file" and not (person == "@folder" and "/" in members[0])


def _untar(path: Path, folder: Path) -> None:
    make_room(0, path, folder)
    # As a stream, tarfile would decompress a .tgz without looking at its checksum.
    mode: Literal["r:*", "r|*"] = "r:*" if path.suffix.lower() in TAR else "r|*"
    with open_bytes(path) as stream, tarfile.open(fileobj=stream, mode=mode) as archive:
        for member in archive:
            if member.issym():
                raise InputError(f"{path} holds the link {member.name!r}. Unpack it first.")
            if member.isdir():
                continue
            # Not tarfile's own extraction, which is unguarded in Debian 12's Python.
            target = _inside(folder, member.name)
            copied = _inside(folder, member.linkname) if member.islnk() else None
            if copied == target:  # tar was given the same file twice.
                continue
            make_room(copied.stat().st_size if copied else member.size, path, target.parent)
            if not (content := copied.open("rb") if copied else archive.extractfile(member)):
                raise tarfile.TarError(f"{member.name!r} is not an ordinary file")
            with content, target.open("wb") as file:
                shutil.copyfileobj(content, file)
        _check_end(archive)


def _check_end(archive: tarfile.TarFile) -> None:
    """tarfile stops without a word at a cut or a bad header. A true end is more zeros, to the last.

    Reading that far also checks a compressed file's checksum.
    """
    rest = iter(partial(archive.fileobj.read, 1 << 20), b"")
    first = next(rest, None)
    if first is None or any(first) or any(map(any, rest)):
        raise tarfile.TarError("it is cut short, has a bad header, or is several archives joined")


def _inside(folder: Path, name: str) -> Path:
    target = (folder / name.lstrip("/")).resolve()
    if not target.is_relative_to(folder.resolve()):
        raise tarfile.TarError(f"{name!r} lies outside the archive")
    return target


def make_room(size: int, path: Path | str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if size > shutil.disk_usage(folder).free - _LEAST_FREE_BYTES:
        raise InputError(f"There is no room for a copy of {path}. Point TMPDIR at a larger disk.")
