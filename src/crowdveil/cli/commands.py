"""What is particular to a terminal. All else comes from the function behind each command.

A parameter needs no entry here: it is then listed under Options, with a metavar from its type.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import crowdveil

_OPEN = "Open {report}"
_SECRET = "Open {report}. It is confidential: do not publish it."


@dataclass(frozen=True, kw_only=True)
class Command:
    """Parameters are named as in Python. `epsilon=E` gives one a metavar."""

    after: str = ""  # printed once there is an output, with the arguments filled in
    needs_output: bool = True
    confidential: bool = False  # The result goes to standard error, as with --no-privacy.
    shown: Callable[[Any], object] = str
    as_json: Callable[[Any], str] | None = None  # adds --json
    prepare: Callable[[dict[str, Any]], None] = lambda given: None
    note: str = ""  # for --help
    metavars: str = ""
    panels: Mapping[str, str] = field(default_factory=dict)
    named: str = ""  # options here, though Python takes them by position
    takes_further: bool = False  # arguments, for `prepare`
    not_shared: str = ""  # by the top level of --config, where they mean another thing; * for all


def _area_is_optional(given: dict[str, Any]) -> None:
    if not given["area"].keys() & {"bbox", "grid", "lookup", "start", "end"}:
        given["tz"] = given.pop("area").get("tz")


def _with_page(given: dict[str, Any]) -> None:
    output = Path(given["output"])
    given.setdefault("page", str(output.parent / f"{output.stem}.confidential.html"))


def _with_further_traces(given: dict[str, Any]) -> None:
    """A shell turns `--traces *.csv` into one option and many arguments."""
    if "further" in given and "history" in given:
        raise crowdveil.InputError(
            "It is unclear whether the extra files belong to --traces or to --history. Quote "
            "each glob, give a folder, or repeat the option for each file."
        )
    given["traces"] += given.pop("further", [])


def _outcome(made: Any) -> str:
    """Only what is public: a scheduler's log is read by more people than the curator."""
    facts = made.manifest
    told = {"outcome": "published" if made.is_new else "unchanged", "folder": str(made.folder)}
    told |= {key: facts["area"][key] for key in ("start", "end")}
    return json.dumps(told | {key: facts[key] for key in ("privacy", "warnings")}, indent=2)


GROUPS = {"budget": "Keep one budget across runs, in a ledger."}
# In the order of --help. `budget init` calls `budget_init`, and `fit-model` calls `fit_model`.
COMMANDS = {
    "demo": Command(after=_OPEN + ", and those in the folders flows and homes beside it"),
    "simulate": Command(after="Wrote {output}", metavars="output=FILE"),
    "inspect": Command(prepare=_area_is_optional),
    "plan": Command(panels={"Accuracy": "error people"}, not_shared="people"),
    "aggregate": Command(
        after="Wrote {output}. It has no noise: do not publish it.",
        confidential=True,
        metavars="output=FILE",
    ),
    "release": Command(
        after=_OPEN,
        as_json=_outcome,
        note="Any of --bbox, --grid, --start and --end that are left out are chosen privately.",
        panels={
            "Least leakage": "prior prior_is_public prior_epsilon prior_start prior_end rmse "
            "distortion exact places objective"
        },
    ),
    "flows": Command(after=_OPEN, as_json=_outcome),
    "totals": Command(
        after="Wrote {output}",
        metavars="release=DIR output=FILE",
        panels={"Area": "whole"},
        not_shared="grid every zone_id zone_crs",
    ),
    "export": Command(
        after="Wrote {output}",
        shown=lambda path: "",
        metavars="result=DIR output=FILE",
        named="output",
    ),
    "report": Command(
        after="Open {output}",
        shown=lambda path: "",
        metavars="folder=DIR output=FILE",
        named="output",
    ),
    "budget init": Command(metavars="ledger=LEDGER", not_shared="epsilon delta"),
    "budget show": Command(
        as_json=lambda balance: json.dumps(vars(balance), indent=2), metavars="ledger=LEDGER"
    ),
    "solve": Command(
        needs_output=False,
        as_json=lambda solution: json.dumps(solution.to_dict(), indent=2),
        metavars="output=FILE model=MODEL time_limit=SECONDS",
        panels={"Training": "preset updates workers time_limit checkpoint resume plot"},
    ),
    "query": Command(
        as_json=lambda answer: answer.to_json(),
        panels={"Accuracy": "relative_error confidence at_least"},
    ),
    "entropy": Command(after=_OPEN),
    "correlate": Command(after=_OPEN, metavars="traces_a=TRACES_A traces_b=TRACES_B"),
    "audit": Command(
        after=_SECRET,
        prepare=_with_further_traces,
        metavars="release=DIR",
        named="traces",
        takes_further=True,
    ),
    "compare": Command(after=_SECRET),
    "fit-model": Command(
        after="Wrote {output}. It has no noise, so it is as confidential as the traces.",
        shown=lambda model: "",
        metavars="output=FILE",
    ),
    "hotspots": Command(
        after=_OPEN,
        needs_output=False,
        not_shared="*",
        metavars="counts=DIR_OR_TABLE at=TIME expected=VALUE population=FILE neighbours=FILE "
        "coordinates=FILE",
        panels={
            "When (all times, if left out)": "at start end max_duration",
            "Baseline": "expected population model dispersion effect",
            "Search": "method max_size max_clusters penalty replicates seed",
            "Tables": "epsilon sigma neighbours coordinates planar grid bbox zone_id zone_name "
            "zone_crs columns encoding",
        },
    ),
    "obfuscate": Command(
        after="Wrote {output}, which may be shared. The prior is assumed known to the observer. "
        "Keep {page} to yourself.",
        confidential=True,
        prepare=_with_page,
        note="Without --page, the confidential page is NAME.confidential.html, beside the output.",
        panels={"Distortion": "prior distortion grid every", "Reading": "tz"},
        not_shared="every",
        metavars="trace=TRACE output=FILE distortion=LENGTH grid=LENGTH",
    ),
}

PANELS = {
    "Output": "output append page json allow_empty",
    "Page": "title publisher noun basemap",
    "Counting": "count commutes by stay stay_radius night",
    "Area": "bbox grid start end every tz zone_id zone_name zone_crs lookup lookup_columns "
    "lookup_encoding",
    "Privacy": "epsilon person_epsilon no_privacy delta unit max_steps max_visits mechanism "
    "sampler",
    "Ledger": "ledger name fresh",
    "Reading": "columns columns_b time_format times_in encoding crs where table sql engine",
}
METAVARS = """
    traces=TRACES output=DIR append=DIR history=PATH prior=PATH bbox=W,S,E,N grid=CELLS start=TIME
    end=TIME prior_start=TIME prior_end=TIME every=STEP tz=ZONE times_in=ZONE zone_id=FIELD
    where=CONDITION table=NAME sql=QUERY lookup=FILE lookup_columns=MAP lookup_encoding=ENCODING
    zone_crs=CODE crs=CODE columns=MAP columns_b=MAP time_format=FORMAT epsilon=E prior_epsilon=E
    person_epsilon=E delta=D split=COLUMN=A,B by=COLUMN=A,B stay=DURATION stay_radius=LENGTH
    night=HH:MM-HH:MM basemap=FILE zone_name=FIELD"""
OTHER_FLAGS = {"output": ["-o"], "neighbours": ["--neighbors"], "hotspots grid": ["--zones"]}
# Where the docstring speaks of Python's objects.
HELP = {
    "traces": "Files, folders, archives or globs.",
    "traces_a": "A file, folder or quoted glob.",
    "traces_b": "The other fleet, unless --split.",
    "counts": "A release, a table of counts, or a SaTScan or FleXScan case file.",
}
