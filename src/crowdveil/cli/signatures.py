"""The parameters of the public functions, read from their source.

Importing a function takes a second, and `--help` and `--config` need every command's parameters.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from docstring_parser.google import parse

_PACKAGE = Path(__file__).parents[1]
_EXPORTS = _PACKAGE / "__init__.pyi"
_TEXT = {"str", "PathLike", "Any"}


@dataclass(frozen=True)
class Parameter:
    name: str
    types: frozenset[str]  # the union's members, such as `float` and `Sequence[float]`
    default: ast.expr | None  # None where it is required
    positional: bool = False
    help: str = ""
    of_area: bool = False

    @property
    def kind(self) -> type:
        """Text where the function takes text, since it then parses that itself."""
        numbers = (kind for kind in (float, int, bool) if kind.__name__ in self.types)
        return str if self.types & _TEXT else next(numbers, str)

    @property
    def repeatable(self) -> bool:
        return bool(self.types & {f"Sequence[{self.kind.__name__}]", "Sequence[Traces]"})

    @property
    def literal_default(self) -> Any:
        return self.default.value if isinstance(self.default, ast.Constant) else None


def summary(function: str) -> str:
    return " ".join(_docstring(_find(_EXPORTS, function)[1]).split("\n\n")[0].split())


@cache
def parameters(function: str) -> dict[str, Parameter]:
    """With an `Unpack[…]` spelled out, and the arguments of `Area` after the `area`.

    One without an entry under `Args:` has that of the function which the docstring refers to
    ("as for `entropy`"), or else that of `release`.
    """
    file, definition = _find(_EXPORTS, function)
    referred_to = re.findall(r"(?:as\s+for|those\s+of)\s+`(\w+)`", _docstring(definition))
    helps: dict[str, str] = {}
    for name in [function, *referred_to, "release"]:
        if name in _names(_EXPORTS):
            helps = _entries(_find(_EXPORTS, name)[1]) | helps
    found: dict[str, Parameter] = {}
    for each in _declared(file, definition):
        found.setdefault(each.name, replace(each, help=helps.get(each.name, each.help)))
        if each.name == "area":
            for part in parameters("Area").values():
                own = _entries(definition).get(part.name, part.help)
                found[part.name] = replace(part, help=own, of_area=True)
    return found


def _declared(file: Path, definition: ast.AST) -> Iterator[Parameter]:
    if isinstance(definition, ast.ClassDef):
        definition = next(d for d in definition.body if getattr(d, "name", "") == "__init__")
    assert isinstance(definition, ast.FunctionDef)
    given = definition.args
    leading = [None] * (len(given.args) - len(given.defaults))
    defaults = [*leading, *given.defaults, *given.kw_defaults]
    for each, default in zip(given.args + given.kwonlyargs, defaults, strict=True):
        if each.annotation:
            yield Parameter(each.arg, _types(file, each.annotation), default, each in given.args)
    if given.kwarg and isinstance(unpack := given.kwarg.annotation, ast.Subscript):
        yield from _keys(*_find(file, ast.unparse(unpack.slice)))


def _keys(file: Path, typed_dict: ast.AST) -> Iterator[Parameter]:
    assert isinstance(typed_dict, ast.ClassDef)
    for base in map(ast.unparse, typed_dict.bases):
        if base in _names(file):
            yield from _keys(*_find(file, base))
    helps = _entries(typed_dict)
    for line in typed_dict.body:
        if isinstance(line, ast.AnnAssign):
            name, types = ast.unparse(line.target), _types(file, line.annotation)
            yield Parameter(name, types, ast.Constant(None), help=helps.get(name, ""))


def _types(file: Path, annotation: ast.expr) -> frozenset[str]:
    match annotation:
        case ast.BinOp(left, _, right):
            return _types(file, left) | _types(file, right)
        case ast.Name(name) if name in _names(file):
            home, definition = _find(file, name)
            if isinstance(definition, ast.AnnAssign | ast.Assign) and definition.value:
                return _types(home, definition.value)
    text = ast.unparse(annotation).replace("'", "").removeprefix("os.")
    return frozenset({text, text.partition("[")[0]})


def _docstring(definition: ast.AST) -> str:
    assert isinstance(definition, ast.FunctionDef | ast.ClassDef)
    return ast.get_docstring(definition) or ""


@cache
def _entries(definition: ast.AST) -> dict[str, str]:
    parsed = parse(_docstring(definition))
    return {each.arg_name: " ".join((each.description or "").split()) for each in parsed.params}


def _find(file: Path, name: str) -> tuple[Path, ast.AST]:
    """Where a name is defined, through any imports."""
    line = _names(file)[name]
    if not isinstance(line, ast.ImportFrom):
        return file, line
    home = _PACKAGE.joinpath(*str(line.module).removeprefix("crowdveil.").split("."))
    original = next(each.name for each in line.names if (each.asname or each.name) == name)
    return _find(home / "__init__.py" if home.is_dir() else home.with_suffix(".py"), original)


@cache
def _names(file: Path) -> dict[str, ast.stmt]:
    """What a module defines, or imports from this package."""
    found: dict[str, ast.stmt] = {}
    for line in ast.parse(file.read_bytes()).body:
        match line:
            case ast.ImportFrom(module, names, level) if level or str(module)[:10] == "crowdveil.":
                found |= {each.asname or each.name: line for each in names}
            case (
                ast.FunctionDef(name)
                | ast.ClassDef(name)
                | ast.AnnAssign(ast.Name(name))
                | ast.Assign([ast.Name(name)])
            ):
                found[name] = line
    return found
