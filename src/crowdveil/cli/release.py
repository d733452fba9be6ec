"""`crowdveil release`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import crowdveil
from crowdveil.cli import leakage_options as leakage
from crowdveil.cli import options
from crowdveil.cli.app import app
from crowdveil.cli.groups import arguments
from crowdveil.cli.options import option

_Append = Annotated[
    str | None, option("Output", "An earlier release to carry on, up to --end.", "DIR")
]
# With --append these are the earlier release's, so the usual defaults are only described.
_Every = Annotated[
    str | None, option("Area", "15m, 1h (default), 24h, or 1d for a local day.", "STEP")
]
_Count = Annotated[
    str | None, option("Area", "people present (default), or events: one for each row.", "KIND")
]
_Delta = Annotated[
    float | None, option("Privacy", "1e-6 by default. 0 gives pure DP, with Laplace noise.", "D")
]
_Unit = Annotated[
    str | None, option("Privacy", "What is protected: person (default) or person-day.", "KIND")
]
_Mechanism = Annotated[
    str | None,
    option(
        "Privacy",
        "dp (default); pamdrm-agg or pamdrm-user for the least leakage at a given error, about "
        "the counts or the worst-off person; adversarial for a trained network.",
        "NAME",
    ),
]


@dataclass
class _Area(options.Area):
    every: _Every = None


@app.command()
def release(
    *,
    traces: options.Traces,
    output: options.OutputFolder,
    append: _Append = None,
    area: _Area,
    count: _Count = None,
    epsilon: options.Epsilon = None,
    delta: _Delta = None,
    unit: _Unit = None,
    max_steps: options.MaxSteps = None,
    mechanism: _Mechanism = None,
    spending: options.Spending,
    prior: options.Prior = None,
    prior_is_public: options.PriorIsPublic = False,
    prior_start: options.PriorStart = None,
    prior_end: options.PriorEnd = None,
    rmse: options.Rmse = None,
    distortion: options.Distortion = None,
    exact: leakage.Exact = False,
    places: leakage.Places = None,
    objective: leakage.LearnedObjective = None,
    reading: options.Reading,
    engine: options.Engine = "duckdb",
) -> None:
    """Write a folder of noisy counts that may be published, with a page to look at.

    Any of --bbox, --grid, --start and --end that are left out are chosen privately.
    """
    print(crowdveil.release(**arguments(locals(), whole_area=False)))
    print(f"Open {Path(output, 'report.html')}")
