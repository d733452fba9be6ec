"""Finds trace files and opens them."""

import csv
import glob
import io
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

PARQUET = {".parquet", ".parq", ".pq", ".geoparquet"}
JSON_LINES = {".jsonl", ".ndjson", ".geojsonl", ".geojsons"}
JSON = {".json", ".geojson", *JSON_LINES}
SHEETS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
TAR = {".tar", ".tgz", ".tbz2", ".txz"}
TEXT = {".csv", ".tsv", ".tab", ".txt", ".dat", ""}
_READ = PARQUET | JSON | SHEETS | TEXT | {".gpx", ".plt"}
_COMPRESSED = {".gz", ".bz2", ".zst", ".lz4", ".xz", ".zip"}
_GEOLIFE_TRIPS = "Trajectory"
# What tools leave beside traces, and what comes with a data set. Anything else may be traces.
_LITTER_FOLDERS = re.compile(
    r"_temporary|_spark_metadata|_delta_log|__MACOSX|__pycache__|\$RECYCLE\.BIN|\.(git|hg|svn|dvc"
    r"|idea|vscode|venv|cache|\w+_cache|ipynb_checkpoints|hoodie|snapshots?|trash.*|.*staging.*)",
    re.IGNORECASE,
)
_LITTER = re.compile(
    r"(\._|\.[~#]|~\$).*|.*~|#.*#|\.[^.]*|_(SUCCESS|(common_)?metadata|(started|committed)_.*)"
    r"|.*_\$folder\$|Thumbs\.db|desktop\.ini|_cabs\.txt"
    r"|(.*[-_.])?(readme|licen[cs]e|copying|notice|citation|changelog|(md5|sha\d+)sums)(\.txt)?"
    r"|.*\.(crc|sw[a-p]|bak|orig|lock|md5|sha\d+|sig|md|rst|pdf|docx?|pptx?|html?|png|jpe?g|gif|svg"
    r"|py|r|sh|ipynb|toml|ya?ml|cff|bib|prj|cpg|csvt|qmd|qml|qgz|ledger)",
    re.IGNORECASE,
)
_TIME = r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}\b|\d\d?:\d\d[:.\d]*|(?<![\d.])[12]\d{9,}(\.\d+)?"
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
    kept = (Path(match) for match in matches if path.is_dir() or not _is_litter_folder(match))
    return traces_among([file for match in kept for file in _files_in(match)], text)


def traces_among(found: Sequence[Path], source: str) -> list[Path]:
    """Goes by names alone. What may be traces is read or refused, and never left out."""
    people = {file.parent.parent for file in found if file.parent.name == _GEOLIFE_TRIPS}
    paths = sorted(set(found) - {folder / "labels.txt" for folder in people})
    files = [file for file in paths if not is_litter(Path(file.name))]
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


def is_litter(name: Path) -> bool:
    """`name` is a file's, with any folders below the one that was asked for."""
    own = _uncompressed(name).name
    return bool(_LITTER.fullmatch(own)) or any(map(_is_litter_folder, name.parent.parts))


def may_hold_fixes(text: str) -> bool:
    """Whether something with no usual names for a fix has a time and two coordinates in it."""
    rest, times = re.subn(_TIME, " ", text)
    return bool(times) and len(re.findall(r"\d[.,]\d{3,}|\d{6,}", rest)) >= 2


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
    return [name for name in archive.namelist() if name[-1:] != "/" and not is_litter(Path(name))]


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
        if not _is_litter_folder(entry):
            yield from _files_in(entry)


def _is_litter_folder(path: Path | str) -> bool:
    return bool(_LITTER_FOLDERS.fullmatch(Path(path).name))


def _uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path
