"""How much of a crowd the cap dropped.

Newcomers raise the city's total, and have no more steps than their crowd lasts. People who came
from elsewhere in the city, or are just out more, are capped as all others are. Where the losses
were measured, they tell which it was, and how long the newcomers stayed.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from crowdveil.estimate.changes import CLEAR
from crowdveil.estimate.evidence import Evidence
from crowdveil.estimate.extents import Change
from crowdveil.estimate.intervals import Z_90
from crowdveil.estimate.remainder import ADDED, Remainder
from crowdveil.estimate.surplus import Surplus
from crowdveil.model.arrays import Floats, Ints

_LARGEST = 2_000_000  # counts. A wider rise keeps the common factor, and takes no memory.
_NEW = 1.5  # the log odds that a crowd is of newcomers, before the totals are seen
_ORDINARY = 0.1  # the share by which the city's total differs from the typical day's
_UNPROVEN = 0.25  # the most that a crowd gains without the losses to show it: few people stay put
_NEARLY_ALL = 0.8  # of the steps
_STAYS = np.linspace(0, 1, 30)  # from passing by to staying throughout
_STAY_PRIOR = (1 + 2 * _STAYS) / np.sum(1 + 2 * _STAYS)


@dataclass
class Crowd:
    steps: slice
    cells: Ints
    people: Floats  # under the common factor
    ratio: float | None = None  # its likely factor over the common one, if it has its own
    error: float = 0.0  # of that ratio

    @property
    def moved(self) -> float:
        return float(self.people.sum() * ((self.ratio or 1) - 1))


def find_crowds(
    changes: list[Change], mean: Floats, remainder: Remainder
) -> tuple[list[Crowd], Surplus | None]:
    """Also the losses that they leave unexplained."""
    evidence, found = remainder.evidence, []
    in_crowds = np.zeros(len(mean))
    for change in changes:
        is_rise = change.log_odds > CLEAR and change.size > 0 and change.reach.size <= _LARGEST
        if not is_rise or evidence.scale_factor[change.block.steps].max() <= 1:
            continue
        steps, places = change.reach.steps, remainder.raster[change.reach[1:]]
        cells = places[places >= 0]
        people = np.clip(remainder.people[steps, cells], 0, mean[steps, cells])
        remainder.people[steps, cells] -= people  # Crowds may overlap.
        is_local = bool(change.kind == ADDED or 2 * people.sum(axis=0).max() > people.sum())
        in_crowds[steps] += is_local * people.sum(axis=1)
        found.append((Crowd(steps, cells, people), change, is_local))
    usual = remainder.smooth.typical_totals
    noise = np.minimum(evidence.totals_variance, evidence.variance * evidence.shape[1])
    noise += (_ORDINARY * usual) ** 2 + (1 + evidence.luck) * np.maximum(usual, 0)
    risen = in_crowds * (evidence.totals - usual - in_crowds / 2) / noise
    surplus = Surplus.of(evidence, mean)
    for crowd, change, is_local in found:
        new = float(special.expit(_NEW + risen[crowd.steps].sum()))
        # The losses of those who never leave are read with the residents'.
        if not surplus or change.block.shape[0] < _NEARLY_ALL * len(mean):
            _judge(crowd, change, new * is_local, evidence, surplus if is_local else None)
    crowds = [crowd for crowd, *_ in found]
    if surplus:  # The factor was measured for all together, so the rest lost what these did not.
        moved = sum(crowd.moved for crowd in crowds)
        surplus.expect(surplus.usual * np.clip(-moved / (surplus.usual.sum() + 1e-9), -0.5, 1))
    return crowds, surplus


def _judge(
    crowd: Crowd, change: Change, new: float, evidence: Evidence, surplus: Surplus | None
) -> None:
    """Weighs the common factor against those of newcomers who stay ever longer."""
    common = evidence.scale_factor[change.block.steps.start]
    rows, of_stayers = evidence.stayer(change.block.steps)
    surplus = surplus if surplus and surplus.losses.steps[change.block.steps].all() else None
    if not surplus:
        ratios = np.r_[common, 1 + _STAYS * (of_stayers - 1)] / common
        ratio = 1 + min(float(new * _STAY_PRIOR @ (ratios[1:] - 1)), _UNPROVEN)
        crowd.ratio = ratio if new else None
        crowd.error = float(np.abs(ratios - ratio).max() / Z_90)
        return
    # What was kept of the crowd may itself be measured too low.
    slack = 1 + 2 / (change.size * change.information**0.5)
    lost = _STAYS * (of_stayers * slack - 1) / common * (of_stayers > 1)
    reached = 1 + (1.25 * rows * (1 - 1 / of_stayers) > surplus.losses.most[:-1]).sum()
    usual = surplus.shares * (1 - 1 / common)
    in_layers = np.kron(np.eye(len(usual))[:reached], lost[:, None])
    gains = np.vstack([usual, in_layers]) - usual  # for each person, by guess and layer
    prior = np.r_[1 - new, np.tile(new * _STAY_PRIOR / reached, reached)] + 1e-6

    people = crowd.people.sum(axis=0, dtype=np.float64)
    core = people >= people.max() / 4
    read, variance = surplus.in_cells(crowd.cells[core])
    variance += (lost[1] * people[core].sum()) ** 2
    # What the crowd did not lose, the others did, also those among it, as far as they can.
    among = (surplus.usual[:, crowd.cells[core]].sum(axis=1) - usual * people[core].sum()).clip(0)
    others = max(surplus.usual.sum() - usual.sum() * people.sum(), among.sum(), 1e-9)
    sums = gains.sum(axis=1)
    more = np.clip(
        -sums * people.sum() / others, -1, (evidence.most_factor / common - 1) / usual.sum()
    )
    expected = gains * people[core].sum() + np.outer(more, among)
    fits = -((read - expected) ** 2 / variance).sum(axis=1) / 2
    chances = special.softmax([np.log(prior), fits + np.log(prior)], axis=1)  # before and after
    (guess, gain), spreads = chances @ gains, chances @ sums**2 - (chances @ sums) ** 2
    if guess.sum() > _UNPROVEN:  # As far as the losses leave it open, the guess is taken back.
        gain -= min(spreads[1] / spreads[0], 1) * guess * (1 - _UNPROVEN / guess.sum())
        gain /= max(-gain.sum() / usual.sum(), 1)
    surplus.expect(np.outer(gain, people), crowd.cells)
    crowd.ratio = 1 + float(gain.sum())
    allowed = sums[fits >= fits.max() - Z_90**2 / 2]
    crowd.error = float(np.abs(allowed - gain.sum()).max() / Z_90)
