"""How a command that publishes pays for it. With or without a ledger, each goes this way:

account = Account("query", options, guarantee, period, ledger=…, name=…, fresh=…, output=…)
drawn = account.stored
if drawn is None:
    …read the traces…
    drawn = account.draw(lambda: Drawn(…everything that adds noise…))
result = …made from `drawn` and the public options alone…
account.deliver(result.save, holds)
"""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Mapping
from fractions import Fraction
from numbers import Real
from pathlib import Path

import numpy as np
import shapely

from crowdveil.model.errors import CrowdveilError, InputError
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import AreaRecord, Guarantee
from crowdveil.model.output import check_new_folder
from crowdveil.model.period import Period
from crowdveil.privacy.drawn import Drawn
from crowdveil.privacy.ledger import Ledger, Request

_log = logging.getLogger(__name__)


class Account:
    """One request. Making it refuses whatever can be refused before the traces are read.

    Args:
        command: Its name.
        options: Every public option that bears on the result, as JSON values. Never the traces or
            their paths. Those that are None or False are left out, so that options added in later
            versions do not turn a finished request into a new one.
        guarantee: What the run costs at most. None if it is not differentially private.
        period: Whose days a person-day ledger charges.
        output: A folder, which must be new unless the request is a repeat.
    """

    def __init__(
        self,
        command: str,
        options: Mapping[str, object],
        guarantee: Guarantee | None,
        period: Period | None,
        *,
        ledger: str | os.PathLike[str] | None,
        name: str | None,
        fresh: bool,
        output: str | os.PathLike[str] | None = None,
    ) -> None:
        self._output = None if output is None else Path(output)
        self._ledger: Ledger | None = None
        self.stored: Drawn | None = None
        # Looked at before the ledger is, since a twin of this run fills the ledger first.
        refusal = self._refusal_of_output()
        if ledger is not None:
            if guarantee is None:
                raise not_private()
            self._ledger = Ledger(Path(ledger))
            label = self._label(name)
            given = {
                key: float(value) if isinstance(value, Real) else value  # 1 and 1.0 are alike.
                for key, value in options.items()
                if value is not None and value is not False
            }
            text = json.dumps([command, name is None, label, given], sort_keys=True, default=str)
            cost = self._ledger.allowance.cost(guarantee, period)
            self._request = Request(_digest(text.encode()), command, label, cost, fresh)
            if (stored := self._ledger.look_up(self._request)) is not None:
                _log.warning(
                    "The ledger has this request as finished, so this is the stored result: the "
                    "traces were not read, and nothing was spent. For other data give another "
                    "--name; --fresh charges again."
                )
                self.stored = Drawn.from_bytes(stored)
        elif name is not None or fresh:
            option = "--fresh" if fresh else "--name"
            raise InputError(f"{option} goes with --ledger. Give the ledger, or leave it out.")
        if refusal and self.stored is None:
            raise refusal

    def draw(self, add_noise: Callable[[], Drawn]) -> Drawn:
        """Charges, calls `add_noise` and stores what it gives. Only what comes back may be used.

        Unless `fresh`, that is another run's result if one with the same request got there first.
        A run that stops early gives the fraction of its cost it used as `facts["share_spent"]`.
        """
        if self._ledger is None:
            return add_noise()
        number = self._ledger.charge(self._request)
        drawn = add_noise()
        spent = self._request.cost.amount * Fraction(drawn.facts.get("share_spent", 1))
        result = drawn.to_bytes()
        first = self._ledger.finish(number, result, spent)
        while first is not None and self._request.fresh:
            # The charge was a live twin's. Nobody has seen this draw, which needs one of its own.
            first = self._ledger.finish(self._ledger.charge(self._request), result, spent)
        if first is None:
            return drawn
        _log.warning("Another run finished this request first. This is its result, charged once.")
        return Drawn.from_bytes(first)

    def deliver(self, save: Callable[[Path], None], holds: Callable[[Path], bool]) -> None:
        """Saves the result in the output folder, unless that `holds` this very result already."""
        if self._output is None:
            return
        try:
            save(self._output)
        except CrowdveilError as error:
            if self._ledger is None:
                raise
            try:
                if holds(self._output):
                    return
            except (InputError, OSError):
                pass  # It is something else, and the first error says so.
            again = "the same command" + " without --fresh" * self._request.fresh
            raise type(error)(
                f"{error} The ledger keeps this result: once the folder can be written, {again} "
                "writes it without a new charge."
            ) from error

    def _refusal_of_output(self) -> InputError | None:
        try:
            if self._output is not None:
                check_new_folder(self._output)
        except InputError as refusal:
            return refusal
        return None

    def _label(self, name: str | None) -> str:
        if name is not None and not (isinstance(name, str) and name.strip()):
            raise InputError(f"--name must be some text, such as 2024-05-13, not {name!r}.")
        label = name or (str(self._output.resolve()) if self._output else "")
        return label.encode(errors="backslashreplace").decode()  # A path can hold any bytes.


def not_private() -> InputError:
    return InputError(
        "This has no differential-privacy guarantee, so it cannot be charged to a ledger. Use "
        "--epsilon, or leave out --ledger."
    )


def area_options(grid: Grid, period: Period) -> dict[str, object]:
    """An area as options of a request, the same however it was spelled."""
    options = AreaRecord.of(grid, period).model_dump(mode="json")
    return options | {"zones": zones_digest(grid)}


def zones_digest(grid: Grid) -> str | None:
    """Zones are known by what they are, since their file may be moved or edited."""
    if grid.label != "zones":
        return None
    outlines = shapely.to_wkb(grid.shapes(np.arange(grid.size)))
    return _digest(json.dumps(grid.ids().to_pylist()).encode() + b"".join(outlines))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
