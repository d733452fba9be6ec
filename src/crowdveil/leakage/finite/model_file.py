"""A finite model from a JSON file, or from the same contents as a dictionary."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from crowdveil.leakage.finite.model import FiniteModel
from crowdveil.leakage.finite.parsing import parse_model
from crowdveil.model.errors import InputError

Model: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

_MAX_MODEL_BYTES = 300_000_000


def read_model(model: Model) -> FiniteModel:
    if isinstance(model, Mapping):
        return parse_model(model)
    file = Path(model)
    if not file.is_file():
        raise InputError(f"There is no file {file}.")
    if file.stat().st_size > _MAX_MODEL_BYTES:
        raise InputError(f"{file} is over {_MAX_MODEL_BYTES // 10**6} MB, too large for a model.")
    try:
        contents = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}") from error
    return parse_model(contents)
