"""Runs the rows asked for, or all unfinished ones, and prints every finished row."""

import argparse
import json
import logging
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import duckdb

import benchmarks
from benchmarks.cases import Data
from benchmarks.figure import Figure

MODULES = [module.name for module in iter_modules(benchmarks.__path__) if module.name[0] != "_"]
ROWS = {
    name: measure
    for module in MODULES
    for name, measure in getattr(import_module(f"benchmarks.{module}"), "ROWS", {}).items()
}


def main():
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"to measure afresh, out of: {', '.join(ROWS)}")
    parser.add_argument("--data", type=Path, required=True, help="the folder of real data sets")
    parser.add_argument("--work", type=Path, default=Path("build/bench"), help="for the results")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no row {', '.join(sorted(unknown))}; the rows are {', '.join(ROWS)}")
    logging.getLogger("crowdveil").setLevel(logging.ERROR)
    duckdb.execute("SET enable_progress_bar = false")
    options.work.mkdir(parents=True, exist_ok=True)
    data = Data(options.data, options.work)
    print("| Row | Figure | Measured | Target | |\n|---|---|---|---|---|")
    for name, measure in ROWS.items():
        kept = options.work / f"{name}.json"
        if name in options.rows or not (options.rows or kept.exists()):
            kept.write_text(json.dumps([asdict(figure) for figure in measure(data)], indent=1))
        if kept.exists():
            for fields in json.loads(kept.read_text()):
                print(f"| {name} | {Figure(**fields)} |", flush=True)


if __name__ == "__main__":
    main()
