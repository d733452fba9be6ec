"""Publish where crowds are without revealing where people are.

The names in `__all__` are the whole public API; the subpackages may change in any release.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crowdveil.api.answers import Answer
    from crowdveil.api.auditing import Audit, audit
    from crowdveil.api.budgeting import Balance, budget_init, budget_show
    from crowdveil.api.canonical import CanonicalPairs, ConfidentialHeatmap, cca, dp_cca
    from crowdveil.api.comparing import compare
    from crowdveil.api.comparison import Comparison
    from crowdveil.api.correlating import correlate, entropy
    from crowdveil.api.counting import Counts, Inspection, aggregate, inspect
    from crowdveil.api.epsilon_audit import EpsilonAudit, audit_epsilon
    from crowdveil.api.fitting import fit_model
    from crowdveil.api.hotspots import find_hotspots, hotspots
    from crowdveil.api.obfuscating import Obfuscation, obfuscate
    from crowdveil.api.obfuscator import Obfuscator
    from crowdveil.api.planning import Plan, plan
    from crowdveil.api.policies import Policy, open_policy
    from crowdveil.api.querying import query, query_values
    from crowdveil.api.released import Release, Total, open_release
    from crowdveil.api.releasing import release
    from crowdveil.api.simulating import Simulation, demo, simulate
    from crowdveil.api.solving import Solution, solve
    from crowdveil.clusters.results import Hotspot, Hotspots
    from crowdveil.fleets.results import Correlation, Entropy
    from crowdveil.model.area import Area
    from crowdveil.model.errors import BudgetError, CrowdveilError, InputError

__all__ = [
    "Answer",
    "Area",
    "Audit",
    "Balance",
    "BudgetError",
    "CanonicalPairs",
    "Comparison",
    "ConfidentialHeatmap",
    "Correlation",
    "Counts",
    "CrowdveilError",
    "Entropy",
    "EpsilonAudit",
    "Hotspot",
    "Hotspots",
    "InputError",
    "Inspection",
    "Obfuscation",
    "Obfuscator",
    "Plan",
    "Policy",
    "Release",
    "Simulation",
    "Solution",
    "Total",
    "aggregate",
    "audit",
    "audit_epsilon",
    "budget_init",
    "budget_show",
    "cca",
    "compare",
    "correlate",
    "demo",
    "dp_cca",
    "entropy",
    "find_hotspots",
    "fit_model",
    "hotspots",
    "inspect",
    "obfuscate",
    "open_policy",
    "open_release",
    "plan",
    "query",
    "query_values",
    "release",
    "simulate",
    "solve",
]

# Loaded on first use, so that `--help` and refusals of bad options are quick.
_HOMES = {
    "Counts": "api.counting",
    "Inspection": "api.counting",
    "aggregate": "api.counting",
    "inspect": "api.counting",
    "Plan": "api.planning",
    "plan": "api.planning",
    "Release": "api.released",
    "Total": "api.released",
    "open_release": "api.released",
    "release": "api.releasing",
    "Simulation": "api.simulating",
    "demo": "api.simulating",
    "simulate": "api.simulating",
    "Area": "model.area",
    "CrowdveilError": "model.errors",
    "InputError": "model.errors",
    "audit_epsilon": "api.epsilon_audit",
    "EpsilonAudit": "api.epsilon_audit",
    "BudgetError": "model.errors",
    "Balance": "api.budgeting",
    "budget_init": "api.budgeting",
    "budget_show": "api.budgeting",
    "solve": "api.solving",
    "Solution": "api.solving",
    "Policy": "api.policies",
    "open_policy": "api.policies",
    "CanonicalPairs": "api.canonical",
    "ConfidentialHeatmap": "api.canonical",
    "cca": "api.canonical",
    "dp_cca": "api.canonical",
    "Answer": "api.answers",
    "query": "api.querying",
    "query_values": "api.querying",
    "correlate": "api.correlating",
    "entropy": "api.correlating",
    "Correlation": "fleets.results",
    "Entropy": "fleets.results",
    "audit": "api.auditing",
    "Audit": "api.auditing",
    "fit_model": "api.fitting",
    "Hotspot": "clusters.results",
    "find_hotspots": "api.hotspots",
    "Hotspots": "clusters.results",
    "hotspots": "api.hotspots",
    "compare": "api.comparing",
    "Comparison": "api.comparison",
    "obfuscate": "api.obfuscating",
    "Obfuscation": "api.obfuscating",
    "Obfuscator": "api.obfuscator",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'crowdveil' has no attribute {name!r}")
        return getattr(import_module(f"crowdveil.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
