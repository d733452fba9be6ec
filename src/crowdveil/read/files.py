"""Finds trace files and opens them."""

import csv
import glob
import io
import logging
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import pyarrow as pa

from crowdveil.model.errors import InputError

_log = logging.getLogger(__name__)

PARQUET = {".parquet", ".parq", ".pq", ".geoparquet"}
JSON_LINES = {".jsonl", ".ndjson", ".geojsonl", ".geojsons"}
JSON = {".json", ".geojson", *JSON_LINES}
SHEETS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
TAR = {".tar", ".tgz", ".tbz2", ".txz"}
TEXT = {".csv", ".tsv", ".tab", ".txt", ".dat", ""}
_READ = PARQUET | JSON | SHEETS | TEXT | {".gpx", ".plt"}
_COMPRESSED = {".gz", ".bz2", ".zst", ".lz4", ".xz", ".zip"}
_NOT_TRACES = re.compile(r"([._]|~\$).*|(.*[-_.])?(readme|licen[cs]e)", re.IGNORECASE)
_GEOLIFE_TRIPS = "Trajectory"
_TOOLS_FOLDERS = {"_temporary", "_spark_metadata", "_delta_log", "__MACOSX", "__pycache__"}
_DAMAGE = (
    OSError, EOFError, csv.Error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error,
)  # fmt: skip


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
    return traces_among([file for match in matches for file in _files_in(Path(match))], text)


def traces_among(found: Sequence[Path], source: str) -> list[Path]:
    """Goes by names alone."""
    people = {file.parent.parent for file in found if file.parent.name == _GEOLIFE_TRIPS}
    paths = sorted(set(found) - {folder / "labels.txt" for folder in people})
    files = [file for file in paths if holds_traces(file)]
    packed = [file for file in paths if kind(file) in TAR and not file.name.startswith(".")]
    files = files or packed  # Beside other traces, an archive is most likely a copy of them.
    if not files:
        raise InputError(f"{source} holds no files of a kind that crowdveil reads. Check the path.")
    if skipped := sorted({file.name for file in paths} - {file.name for file in files}):
        more = f" and {len(skipped) - 5} more" if len(skipped) > 5 else ""
        _log.warning(
            "Not read, as their names are not those of traces: %s", ", ".join(skipped[:5]) + more
        )
    return files


def holds_traces(path: Path) -> bool:
    return kind(path) in _READ and not _NOT_TRACES.fullmatch(bare_name(path))


def kind(path: Path) -> str:
    return _uncompressed(path).suffix.lower()


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in PARQUET


def bare_name(path: Path) -> str:
    """The name without its endings, so that `ann.csv` and `ann.csv.gz` are one person."""
    return _uncompressed(path).stem


def own_folder(path: Path) -> Path:
    """The folder that `@folder` means. Geolife keeps a person's files in `<person>/Trajectory`."""
    folder = path.absolute().parent
    return folder.parent if folder.name == _GEOLIFE_TRIPS else folder


def partitions(path: Path) -> dict[str, str]:
    """What folders such as `user=ann` say about a file. Hive's mark for no value becomes empty."""
    pairs = (folder.split("=", 1) for folder in path.absolute().parent.parts if "=" in folder[1:])
    return {key: unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in pairs}


def zipped_traces(archive: zipfile.ZipFile) -> list[str]:
    return [name for name in archive.namelist() if name[-1:] != "/" and holds_traces(Path(name))]


def open_bytes(path: Path) -> IO[bytes]:
    """The file's contents, decompressed as they are read."""
    ending = path.suffix.lower()
    if not path.stat().st_size:
        return io.BytesIO()
    if ending == ".xz":
        return lzma.open(path)
    if ending == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = zipped_traces(archive)
            if len(members) != 1:
                raise InputError(f"{path} must hold exactly one file of traces. Unpack it first.")
            return archive.open(members[0])
    stream: IO[bytes] = pa.input_stream(str(path))
    return stream


@contextmanager
def reading(path: Path, encoding: str) -> Iterator[None]:
    """Turns what can go wrong with a file's bytes into a message."""
    try:
        yield
    except (UnicodeError, pa.ArrowInvalid) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise InputError(
                f"{path} is not {encoding} text. Name its encoding, such as --encoding cp1252 or "
                "--encoding utf-16."
            ) from error
        if "straddl" in str(error):
            raise InputError(
                f"A row of {path} runs on for megabytes. Look for a quotation mark that is not "
                "closed on its row, and remove it."
            ) from error
        raise InputError(f"{path} cannot be read as a table: {error}") from error
    except NotImplementedError as error:  # such as a zip that Windows made with Deflate64
        raise InputError(f"{path} cannot be opened ({error}). Unpack it first.") from error
    except _DAMAGE as error:
        raise InputError(f"{path} cannot be read, or is damaged: {error}") from error


def _files_in(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for entry in path.iterdir():
        # Hidden and underscored folders hold copies and half-written parts.
        if entry.is_dir() and entry.name.startswith("_"):
            if entry.name not in _TOOLS_FOLDERS:
                _log.warning("Not read, as its name starts with _: %s. To read it, name it.", entry)
        elif not entry.name.startswith("."):
            yield from _files_in(entry)


def _uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path
