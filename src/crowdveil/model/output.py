"""Outputs appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from crowdveil.model.errors import CrowdveilError, InputError

# Those being written, for a process that has to leave without unwinding.
_drafts: set[Path] = set()


def check_new_folder(folder: Path, *, spends: bool = True) -> None:
    """Called before the traces are read, so that no budget is spent on what cannot be saved."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            f"{folder} already exists, and crowdveil never overwrites it. Choose a new folder."
            + " A second release of the same traces spends the privacy budget again." * spends
        )
    _check_parent(folder)


def check_file(file: Path) -> None:
    if file.is_dir():
        raise InputError(f"{file} is a folder. Give the name of a file.")
    _check_parent(file)


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """A hidden path beside `target` to write a file or a folder at, moved there on success.

    The move replaces a file, but fails on a folder with anything in it, also one that another
    process has just filled.
    """
    target = target.resolve()
    draft = target.with_name(f".partial-{secrets.token_hex(4)}-{target.name}")
    _drafts.add(draft)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        for written in draft.iterdir() if draft.is_dir() else [draft]:
            with written.open("r+b") as file:
                os.fsync(file.fileno())
        if draft.is_dir() and target.is_dir():
            target.rmdir()
        draft.replace(target)
    except OSError as error:
        raise CrowdveilError(f"{target} could not be written: {error}") from error
    finally:
        _discard(draft)


def write_texts(folder: Path, texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")


def write_page(file: Path, text: str, *, confidential: bool) -> None:
    with staged(file) as draft:
        draft.touch(0o600 if confidential else 0o666)
        draft.write_text(text, encoding="utf-8")


def discard_drafts() -> None:
    for draft in list(_drafts):
        _discard(draft)


def _discard(draft: Path) -> None:
    shutil.rmtree(draft, ignore_errors=True)
    with suppress(OSError):
        draft.unlink()
    _drafts.discard(draft)


def _check_parent(target: Path) -> None:
    parents = target.resolve().parents
    for folder in parents:
        if (folder / "manifest.json").is_file() and (folder / "measurements.parquet").is_file():
            raise InputError(
                f"{folder} is a release, and holds only what may be published. Write elsewhere."
            )
    nearest = next((folder for folder in parents if folder.exists()), target)
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not a folder that you can write in. Choose another output.")
