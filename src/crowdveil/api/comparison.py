"""What `compare` found, as its users hold it."""

from copy import deepcopy
from typing import Any

import pyarrow as pa

from crowdveil.model.display import Facts
from crowdveil.model.rounding import figure_above

CAUTION = (
    "Choosing settings from these curves is itself a use of the private data, which no ε covers. "
    "To keep a guarantee strict, choose on earlier, public or simulated traces."
)


class Comparison(Facts):
    """Error against privacy for each mechanism and setting. Confidential."""

    def __init__(self, scores: dict[str, Any]) -> None:
        self._scores = scores

    @property
    def scores(self) -> dict[str, Any]:
        """The contents of `compare.json`."""
        return deepcopy(self._scores)

    @property
    def table(self) -> pa.Table:
        """A row for each mechanism and setting on the whole crowd."""
        return pa.Table.from_pylist(self._scores["points"])

    def _title(self) -> str:
        return f"Comparison ({'simulated' if self._scores['simulated'] else 'confidential'})"

    def _facts(self) -> dict[str, str]:
        facts = {f"{p['mechanism']}, {p['setting']}": _describe(p) for p in self._scores["points"]}
        left_out = {name: f"Left out. {why}" for name, why in self._scores["left_out"].items()}
        return facts | left_out | {"Caution": CAUTION}


def _describe(point: dict[str, Any]) -> str:
    epsilon, bits = point["epsilon_whole_period"], point["aggregate_bits_per_step"]
    auc, about = point["membership_auc"], "an estimated " * (point["mechanism"] == "adversarial")
    parts = [
        f"RMSE {point['rmse']:.3g}",
        "no ε" if epsilon is None else f"ε = {figure_above(epsilon)} in all",
        None if bits is None else f"{about}{figure_above(bits)} bits a step",
        None if auc is None else f"membership AUC {auc:.2f} by a classifier",
        f"AUC {point['informed_auc']:.2f} knowing everyone else",
    ]
    return ", ".join(filter(None, parts))
