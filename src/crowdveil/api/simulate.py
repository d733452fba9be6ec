"""`simulate` and `demo`: the product on a made-up city."""

import os
import shutil
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Unpack

from crowdveil.api.flows import flows
from crowdveil.api.release import release
from crowdveil.model.errors import InputError
from crowdveil.model.output import check_file, check_new_folder, staged
from crowdveil.pages.look import Looks
from crowdveil.releases.result import Release
from crowdveil.simulation.result import Simulation
from crowdveil.simulation.traces import simulate_fixes
from crowdveil.store.tables import check_table_name, write_table

_MAX_PERSON_DAYS = 100_000_000
_MAX_DAYS = 3660


def simulate(
    *,
    people: int = 5000,
    days: int = 7,
    seed: int = 0,
    output: str | os.PathLike[str] | None = None,
) -> Simulation:
    """Simulates a city's traces.

    Args:
        people: Residents, taxis and buses.
        days: From Monday 6 May 2024.
        seed: The same seed gives the same city.
        output: A `.csv` or `.parquet` file to write them to.

    Example:
        >>> city = crowdveil.simulate(people=100, days=1)
        >>> city.table.column_names[:4]
        ['person', 'time', 'lat', 'lon']
        >>> city.area(every="6h").steps
        4
    """
    for option, value, least in (("--people", people, 1), ("--days", days, 1), ("--seed", seed, 0)):
        if not (isinstance(value, Integral) and value >= least):
            raise InputError(f"{option} must be a whole number from {least} up, not {value!r}.")
    if days > _MAX_DAYS or people * days > _MAX_PERSON_DAYS:
        raise InputError(
            f"The limits are {_MAX_DAYS:,} days and {_MAX_PERSON_DAYS:,} person-days. Lower "
            "--people or --days."
        )
    if output is not None:
        output = Path(output)
        check_table_name(output)
        check_file(output)
        with staged(output) as draft:
            write_table(simulate_fixes(people, days, seed), draft)
    return Simulation(people=people, days=days, seed=seed)


def demo(output: str | os.PathLike[str] | None = None, **looks: Unpack[Looks]) -> Release:
    """Releases a week of a simulated city at ε = 1 per person, to show what crowdveil makes.

    Args:
        output: A new folder to save the hourly counts in. Its folders `flows` and `homes` get
            those of the same week, each with its own ε = 1.

    Example:
        >>> manifest = crowdveil.demo("demo").manifest
        >>> manifest["simulated"], manifest["too_little_data"]
        (True, False)
        >>> [crowdveil.open_release(f"demo/{it}").manifest["counted"] for it in ("flows", "homes")]
        ['flows', 'homes']
    """
    if output is not None:
        check_new_folder(Path(output))
    city = simulate(people=30_000, days=7, seed=1)
    made = release(traces := city.table, city.area(), epsilon=1, output=output, **looks)
    if output is not None:
        # A release takes no output of others, in case that is confidential. These are public.
        with TemporaryDirectory() as folder:
            flows(traces, city.area("1km"), epsilon=1, output=Path(folder, "flows"), **looks)
            release(
                traces, city.area(), count="homes", epsilon=1, output=Path(folder, "homes"), **looks
            )
            for name in ("flows", "homes"):
                shutil.move(Path(folder, name), output)
    return made
