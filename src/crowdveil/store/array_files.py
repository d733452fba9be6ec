"""Reads a NumPy archive that holds only numbers, such as a policy or a checkpoint."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from crowdveil.model.arrays import Floats
from crowdveil.model.errors import InputError

# zipfile raises a RuntimeError where damage sets the mark of encryption or of another method.
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, LookupError,
    TypeError,
)  # fmt: skip


@contextmanager
def stored_arrays(file: Path, kind: str, version: tuple[str, int]) -> Iterator[dict[str, Floats]]:
    """`version` is the name of the format's version, and the latest one known.

    Arrays that turn out not to fit together, inside the block, are damage too.
    """
    with file.open("rb") as stream:
        try:
            with np.lib.npyio.NpzFile(stream) as archive:
                arrays = dict(archive)
            if version[0] not in arrays:
                raise InputError(f"{file} holds arrays, but is not a {kind}. Check the path.")
            if arrays[version[0]] > version[1]:
                raise InputError(f"{file} was made by a later crowdveil. Upgrade to open it.")
            if not all(np.isfinite(array).all() for array in arrays.values()):
                raise ValueError("it holds a number that is not finite")
            yield arrays
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(f"{file} is not a {kind}, or is damaged: {error}") from error
