"""Finds trace files and opens them."""

import csv
import glob
import logging
import lzma
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import pyarrow as pa

from crowdveil.domain.errors import InputError

_log = logging.getLogger(__name__)

_COMPRESSED = {".gz", ".bz2", ".zst", ".lz4", ".xz", ".zip"}
_PARQUET = {".parquet", ".parq", ".pq"}
_TEXT = {".csv", ".tsv", ".tab", ".txt", ".dat", ""}
_NOT_READ = {".tar", ".tgz", ".xlsx", ".xls", ".json", ".jsonl", ".geojson", ".plt"}
_NOT_TRACES = re.compile(r"[._].*|(.*[-_.])?(readme|licen[cs]e)", re.IGNORECASE)


def find_files(pattern: str | os.PathLike[str]) -> list[Path]:
    """A file, the trace files anywhere in a folder, or those that a glob matches."""
    text = os.fspath(pattern)
    path = Path(text).expanduser()
    if text and path.is_file():
        if kind(path) in _NOT_READ:
            remedy = "Unpack it" if kind(path) in {".tar", ".tgz"} else "Save it as CSV or Parquet"
            raise InputError(f"{path} is not a kind of file that crowdveil reads. {remedy} first.")
        return [path]
    matches = [path] if path.is_dir() else glob.glob(str(path), recursive=True)  # noqa: PTH207
    if not text or not matches:
        raise InputError(f"There is no file or folder {text!r}. Check the path.")
    found = sorted({file for match in matches for file in _files_in(Path(match))})
    files = [file for file in found if _holds_traces(file)]
    if not files:
        raise InputError(f"{text} holds no CSV, text or Parquet files. Check the path.")
    if skipped := sorted({file.name for file in found} - {file.name for file in files}):
        more = f" and {len(skipped) - 5} more" if len(skipped) > 5 else ""
        _log.warning(
            "Not read, as their names are not those of traces: %s", ", ".join(skipped[:5]) + more
        )
    return files


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in _PARQUET


def bare_name(path: Path) -> str:
    """The name without its endings, so that `ann.csv` and `ann.csv.gz` are one person."""
    return _uncompressed(path).stem


def partitions(path: Path) -> dict[str, str]:
    """What folders such as `user=ann` say about a file. Hive's mark for no value becomes empty."""
    pairs = (folder.split("=", 1) for folder in path.absolute().parent.parts if "=" in folder[1:])
    return {key: unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in pairs}


def open_bytes(path: Path) -> IO[bytes]:
    """The file's contents, decompressed as they are read."""
    ending = path.suffix.lower()
    if ending == ".xz":
        return lzma.open(path)
    if ending == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = [name for name in archive.namelist() if Path(name).suffix.lower() in _TEXT]
            members = [
                name for name in members if not name.endswith("/") and _holds_traces(Path(name))
            ]
            if len(members) != 1:
                raise InputError(f"{path} must hold exactly one CSV file. Unpack it first.")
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
    except (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, csv.Error) as error:
        raise InputError(f"{path} cannot be read, or is damaged: {error}") from error


def _files_in(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for entry in path.iterdir():
        # Hidden and underscored folders hold copies and half-written parts.
        if not entry.name.startswith(".") and not (entry.is_dir() and entry.name.startswith("_")):
            yield from _files_in(entry)


def _holds_traces(path: Path) -> bool:
    return kind(path) in _TEXT | _PARQUET | {".gpx"} and not _NOT_TRACES.fullmatch(bare_name(path))


def kind(path: Path) -> str:
    return _uncompressed(path).suffix.lower()


def _uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path
