"""All that the guarantee rests on: locate, bound, sum, measure, account, and one `run`.

A statistic gets a `Session`. From it come `Contributions`, which it can bound but not see. Only a
bound makes a sum, a sum carries the sensitivity that its bound enforces, and only the session adds
noise to one. These names are the kernel's whole interface.
"""

from crowdveil.kernel.accounting import Budget, Price, epsilon_of_rho, followed_by
from crowdveil.kernel.bounds import Bounded, Contributions, entropy_of
from crowdveil.kernel.deriving import Rule
from crowdveil.kernel.locating import Located, Source
from crowdveil.kernel.noise import rehearsal
from crowdveil.kernel.outline import ACTIVITY_WEIGHT, TICKS_PER_DEGREE, TURN, Outline, Vote
from crowdveil.kernel.running import Run
from crowdveil.kernel.session import CHECK_SHARE, PURE_CHECK, Session
from crowdveil.kernel.sums import Sensor, clamped_total, kept_by_chance, moments, stacked

__all__ = [
    "ACTIVITY_WEIGHT",
    "CHECK_SHARE",
    "PURE_CHECK",
    "TICKS_PER_DEGREE",
    "TURN",
    "Bounded",
    "Budget",
    "Contributions",
    "Located",
    "Outline",
    "Price",
    "Rule",
    "Run",
    "Sensor",
    "Session",
    "Source",
    "Vote",
    "clamped_total",
    "entropy_of",
    "epsilon_of_rho",
    "followed_by",
    "kept_by_chance",
    "moments",
    "rehearsal",
    "stacked",
]
