"""What a file's name says of it, and its bytes."""

import codecs
import csv
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa

from crowdveil.model.errors import InputError

PARQUET = {".parquet", ".parq", ".pq", ".geoparquet"}
JSON_LINES = {".jsonl", ".ndjson", ".geojsonl", ".geojsons"}
JSON = {".json", ".geojson", *JSON_LINES}
SHEETS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
LAYERS = {".gpkg", ".shp", ".fgb"}
GIS = {*LAYERS, ".kml", ".geojson", ".json"}
DATABASES = {".sqlite", ".sqlite3", ".db", ".duckdb", ".ddb"}
TAR = {".tar", ".tgz", ".tbz2", ".txz"}
TEXT = {".csv", ".tsv", ".tab", ".txt", ".dat", ""}
_COMPRESSED = {".gz", ".bz2", ".zst", ".lz4", ".xz", ".zip"}
DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_HEAD_CHARACTERS = 1 << 16
HEAD_LINES = 100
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
_DAMAGE = (
    OSError, EOFError, csv.Error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error,
)  # fmt: skip


def is_litter(name: Path) -> bool:
    """`name` is a file's, with any folders below the one that was asked for."""
    own = _uncompressed(name).name
    return bool(_LITTER.fullmatch(own)) or any(map(is_litter_folder, name.parent.parts))


def kind(path: Path) -> str:
    return _uncompressed(path).suffix.lower()


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in PARQUET


def bare_name(path: Path) -> str:
    """The name without its endings, so that `ann.csv` and `ann.csv.gz` are one person."""
    return _uncompressed(path).stem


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


def checked_encoding(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(
            f"--encoding {encoding!r} is unknown. Common ones are utf-8, cp1252 and utf-16."
        ) from None
    return codecs.lookup(encoding).name


def head(path: Path, encoding: str) -> list[str]:
    with io.TextIOWrapper(open_bytes(path), encoding) as text:
        head = text.read(_HEAD_CHARACTERS).removeprefix("\ufeff")
    if "\0" in head.rstrip("\0"):
        raise UnicodeError
    return head.split("\n")[:HEAD_LINES]


def is_litter_folder(path: Path | str) -> bool:
    return bool(_LITTER_FOLDERS.fullmatch(Path(path).name))


def _uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path
