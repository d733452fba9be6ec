"""What `audit` and `compare` found, as their users hold it."""

import math
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from crowdveil.attacks.audit_page import TITLES
from crowdveil.attacks.findings import Findings
from crowdveil.model.display import Facts
from crowdveil.model.rounding import figure_above

CAUTION = (
    "Choosing settings from these curves is itself a use of the private data, which no ε covers. "
    "To keep a guarantee strict, choose on earlier, public or simulated traces."
)


class Audit(Facts):
    """What attacks learn from a release, and how far off it is. Confidential."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    @property
    def verdict(self) -> str:
        """`"broken"`, `"exposed"`, `"limited"`, `"resisted"` or `"inconclusive"`."""
        return self._findings.verdict.level

    @property
    def recommendation(self) -> str:
        """`"publish"`, `"publish with care"`, `"change first"` or `"do not publish"`."""
        return self._findings.verdict.recommendation

    @property
    def scores(self) -> dict[str, Any]:
        """The contents of `audit.json`."""
        return self._findings.model_dump(mode="json")

    def _title(self) -> str:
        return f"Audit ({'simulated' if self._findings.simulated else 'confidential'})"

    def _facts(self) -> dict[str, str]:
        verdict = self._findings.verdict
        said = {TITLES[name]: sentence for name, sentence in verdict.findings.items()}
        return {
            "Verdict": verdict.headline,
            "Why": " ".join(verdict.reasons),
            "What to change": " ".join(verdict.changes),
            **said,
            "Limits": " ".join(verdict.limits),
        }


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


@dataclass(frozen=True, repr=False, kw_only=True)
class EpsilonAudit(Facts):
    """The true ε is at least `lower_bound`. That can refute a claim, and never confirm one."""

    lower_bound: float
    epsilon: float  # as claimed
    delta: float
    confidence: float
    runs: int  # on each input
    true_positive_rate: float  # how often the test named an input that it was given
    false_positive_rate: float  # and how often when it was given the other

    @property
    def refuted(self) -> bool:
        """A true claim is refuted with a chance of at most 1 − `confidence`."""
        return self.lower_bound > self.epsilon

    def _title(self) -> str:
        return "The claim is refuted" if self.refuted else "Not refuted, which is no proof"

    def _facts(self) -> dict[str, str]:
        return {
            "Claim": f"ε = {self.epsilon:g}, δ = {self.delta:g}",
            "Found": f"ε ≥ {math.floor(100 * self.lower_bound) / 100:.2f} with "
            f"{100 * self.confidence:g}% confidence, from {self.runs:,} runs on each input",
            "Evidence": f"a test named the right input in {self.true_positive_rate:.1%} of the "
            f"runs, and the wrong one in {self.false_positive_rate:.1%}",
        }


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
