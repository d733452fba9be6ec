"""`crowdveil release`."""

from pathlib import Path

import crowdveil
from crowdveil.cli import leakage_options as leakage
from crowdveil.cli import options
from crowdveil.cli.app import app, arguments


@app.command()
def release(
    traces: options.Traces,
    output: options.OutputFolder,
    bbox: options.Bbox = None,
    grid: options.Grid = None,
    start: options.Start = None,
    end: options.End = None,
    every: options.Every = "1h",
    tz: options.Zone = None,
    zone_id: options.ZoneId = None,
    count: options.Count = "people",
    epsilon: options.Epsilon = None,
    delta: options.Delta = 1e-6,
    unit: options.Unit = "person",
    max_steps: options.MaxSteps = None,
    mechanism: leakage.Mechanism = "dp",
    sampler: options.Sampler = "builtin",
    ledger: options.Ledger = None,
    name: options.Name = None,
    fresh: options.Fresh = False,
    prior: options.Prior = None,
    prior_is_public: options.PriorIsPublic = False,
    prior_start: options.PriorStart = None,
    prior_end: options.PriorEnd = None,
    rmse: options.Rmse = None,
    distortion: options.Distortion = None,
    exact: leakage.Exact = False,
    places: leakage.Places = None,
    objective: leakage.LearnedObjective = None,
    columns: options.Columns = None,
    time_format: options.TimeFormat = None,
    encoding: options.Encoding = "utf-8",
    crs: options.Crs = None,
) -> None:
    """Write a folder of noisy counts that may be published, with a page to look at."""
    given = arguments(locals())
    print(crowdveil.release(**given))
    print(f"Open {Path(output, 'report.html')}")
