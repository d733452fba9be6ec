"""`--where`: a condition in SQL that sees one row, and gives the same for it in any format.

DuckDB parses it, and only what is listed here may stand in it. So it has no subquery, window,
aggregate, file or chance. A column is read as a number, a time or text by what it is compared
with, and never by what other rows hold.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import duckdb

from crowdveil.model.errors import InputError
from crowdveil.read.values import Value, coordinate_sql

_Node = dict[str, Any]
_NUMBER, _TEXT, _TIME, _TRUTH, _EITHER = "DOUBLE", "VARCHAR", "TIMESTAMP", "BOOLEAN", "STRUCT"
_LIKE = "~~ !~~ ~~* !~~*"
# What they take, and what they give.
_FUNCTIONS = {
    name: kinds
    for names, kinds in {
        "+ - * / // % abs round floor ceil least greatest": (_NUMBER, _NUMBER),
        "|| lower upper trim left right substr substring replace split_part": (_TEXT, _TEXT),
        "length": (_TEXT, _NUMBER),
        f"{_LIKE} contains starts_with ends_with regexp_matches regexp_full_match": (_TEXT, _TRUTH),
        "date_part year month day dayofweek isodow hour minute": (_TIME, _NUMBER),
    }.items()
    for name in names.split()
}
_TYPES = {"BOOL": _TRUTH, "DATE|TIMESTAMP": _TIME, "CHAR|TEXT|STRING|TIME": _TEXT, "": _NUMBER}
_LOGIC = ("CONJUNCTION_AND", "CONJUNCTION_OR", "OPERATOR_NOT")
_ALLOWED = (
    "COLUMN_REF|VALUE_CONSTANT|FUNCTION|CASE_EXPR|COMPARE_.*|CONJUNCTION_.*"
    "|OPERATOR_(NOT|CAST|COALESCE|IS_NULL|IS_NOT_NULL)"
)


@dataclass(frozen=True)
class Condition:
    sql: str
    uses: tuple[tuple[str, str], ...]  # the name and the kind of each column in it

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.uses]

    def kept_of(self, relation: str, values: Sequence[Value]) -> str:
        """A row for which it cannot be worked out is left out, and stops nothing."""
        typed = "".join(
            f", {_typed(value, kind)} AS tested_{at}_"
            for at, (value, (_, kind)) in enumerate(zip(values, self.uses, strict=True))
        )
        return f"(FROM (SELECT *{typed} FROM {relation}) WHERE TRY({self.sql}))"


@cache
def parse_condition(text: str) -> Condition:
    uses: list[tuple[str, str]] = []
    with duckdb.connect(config={"enable_external_access": False}) as database:
        whole = _parsed(database, text)
        _give_kinds(whole["statements"][0]["node"]["where_clause"], _TRUTH, uses)
        try:
            back = database.execute("SELECT json_deserialize_sql(?)", [json.dumps(whole)])
            found = Condition(back.fetchall()[0][0].removeprefix("SELECT 1 WHERE "), tuple(uses))
            database.execute(
                f"FROM {found.kept_of('range(0)', [Value('NULL', _TEXT)] * len(uses))}"
            )
        except duckdb.Error as error:
            raise _refusal(str(error).splitlines()[0]) from None
    return found


def sealed(text: str, holds_ids: Callable[[str], bool]) -> str:
    """Enough to know the same condition again in a public manifest, where it could be guessed.

    So the values that ids are compared with are no part of it, and it is short and slow to make.
    """

    def outline(node: _Node) -> list[object]:
        name = ".".join(node.get("column_names", ()))
        below = [outline(child) for child in _children(node)]
        if node["type"] not in _LOGIC and any(map(holds_ids, _names_in(node))):
            return ["ids"]
        own = node.get("literal"), node.get("function_name"), _cast_to(node)
        return [node["type"], name.casefold(), *own, *below]

    with duckdb.connect(config={"enable_external_access": False}) as database:
        tree = _parsed(database, text)["statements"][0]["node"]["where_clause"]
    secret = json.dumps(outline(tree), sort_keys=True).encode()
    return hashlib.scrypt(secret, salt=b"--where", n=1 << 14, r=8, p=1, dklen=2).hex()


def _parsed(database: duckdb.DuckDBPyConnection, text: str) -> _Node:
    given, plain = (
        json.loads(database.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()[0][0])
        for sql in (f"SELECT 1 WHERE {text}", "SELECT 1")
    )
    if given["error"]:
        raise _refusal(given["error_message"].splitlines()[0])
    if [each["node"] | {"where_clause": None} for each in given["statements"]] != [
        plain["statements"][0]["node"]
    ]:
        raise _refusal("it is more than a condition")
    return dict(given)


def _refusal(cause: str) -> InputError:
    return InputError(
        f"--where cannot be used: {cause}. Give a condition on one row's own columns, such as "
        "speed < 200 AND mode = 'bus'."
    )


def _children(part: Any) -> Iterator[_Node]:
    members = part.items() if isinstance(part, dict) else enumerate(part)
    for key, member in members:
        if isinstance(member, dict | list) and key != "type_expr":
            yield from (
                [member] if "class" in member and isinstance(member, dict) else _children(member)
            )


def _names_in(node: _Node) -> Iterator[str]:
    yield from [".".join(node["column_names"])] if "column_names" in node else ()
    for child in _children(node):
        yield from _names_in(child)


def _cast_to(node: _Node) -> str:
    return str(node.get("type_expr", {}).get("type_name", "")).upper()


def _outcomes(node: _Node) -> list[_Node]:
    """The children that stand for values, as opposed to tests."""
    tests = [check["when_expr"] for check in node.get("case_checks", ())]
    return [child for child in _children(node) if not any(child is test for test in tests)]


def _kind(nodes: Sequence[_Node]) -> str | None:
    """That of the first which has one of its own."""
    for node in nodes:
        kind: str | None = _TRUTH
        if literal := node.get("literal"):
            dated = re.match(r"\d{4}-\d\d-\d\d($|[ T]\d)", literal.get("text", ""))
            known = {"STRING": _TIME if dated else _TEXT, "BOOLEAN": _TRUTH, "NULL_LITERAL": None}
            kind = known.get(literal["kind"], _NUMBER)
        elif node["class"] == "FUNCTION":
            kind = _FUNCTIONS.get(node["function_name"], (None, None))[1]
        elif node["class"] == "CAST":
            kind = next(own for name, own in _TYPES.items() if re.search(name, _cast_to(node)))
        elif node["type"] in ("COLUMN_REF", "CASE_EXPR", "OPERATOR_COALESCE"):
            kind = _kind(_outcomes(node))
        if kind:
            return kind
    return None


def _give_kinds(node: _Node, wanted: str, uses: list[tuple[str, str]]) -> None:
    """Checks the node, and renames each column in it after its place in `uses`."""
    form, function = node["type"], node.get("function_name")
    if not re.fullmatch(_ALLOWED, form) or (function and function not in _FUNCTIONS):
        raise _refusal(f"{function or node['class'].lower()} is not allowed in it")
    if function and node["qualified_name"]["path"] != [function]:
        raise _refusal(f"{function} must stand alone")
    if function == "date_part" and not next(_children(node), {}).get("literal"):
        # TRY does not catch the error of an unknown part, which would quote the row.
        raise _refusal("date_part needs a fixed part, such as 'hour'")
    if _kind([node]) == _NUMBER and re.fullmatch(
        r"-?\d{16,}", node.get("literal", {}).get("text", "")
    ):
        raise _refusal("a number of over 15 digits must be in quotation marks")
    if form == "COLUMN_REF":
        uses.append((".".join(node["column_names"]), wanted))
        node["column_names"] = [f"tested_{len(uses) - 1}_"]
    outcomes = _outcomes(node)
    if function:
        wanted = _FUNCTIONS[function][0]
    elif form in _LOGIC:
        wanted = _TRUTH
    elif form == "OPERATOR_CAST":
        wanted = _TIME if _cast_to(node) == "TIME" else _kind([node]) or _TEXT
    elif form.startswith("COMPARE"):
        wanted = _kind(outcomes) or _EITHER
    else:
        wanted = _kind(outcomes) or (_TEXT if "_IS_" in form else wanted)
    for child in _children(node):
        _give_kinds(child, wanted if any(child is each for each in outcomes) else _TRUTH, uses)


def _typed(value: Value, kind: str) -> str:
    text = f"nullif(nfc_normalize({value.text}), '')"
    as_written = Value(value.text, _TEXT, trimmed=True) if value.type != _NUMBER else value
    number = f"nullif({coordinate_sql(as_written, projected=True)}, 'NaN')"
    if kind == _EITHER:  # Two columns are compared as numbers, where they are.
        return f"if({text} IS NULL, NULL, ({number}, if({number} IS NULL, {text}, '')))"
    return number if kind == _NUMBER else f"TRY_CAST({text} AS {kind})"
