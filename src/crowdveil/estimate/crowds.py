"""How much of a crowd the cap dropped.

Newcomers raise the city's total, and have no more steps than their crowd lasts. People who came
from elsewhere in the city, or are just out more, are capped as all others are. Where the losses
were measured, they tell which it was, and how long the newcomers stayed.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from crowdveil.estimate.changes import CLEAR
from crowdveil.estimate.chunks import weighted_sum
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
_STAYS = np.linspace(0, 1, 30)  # from passing by to staying throughout
_STAY_PRIOR = (1 + 2 * _STAYS) / np.sum(1 + 2 * _STAYS)


@dataclass
class Crowd:
    change: Change
    cells: Ints
    people: Floats  # under the common factor
    is_local: bool
    ratio: float = 1.0  # its likely factor, over the common one
    error: float = 0.0  # of that ratio

    @property
    def steps(self) -> slice:
        return self.change.reach.steps


def find_crowds(
    changes: list[Change], mean: Floats, remainder: Remainder
) -> tuple[list[Crowd], Surplus | None]:
    """Also the losses that they leave unexplained."""
    evidence, losses, crowds = remainder.evidence, remainder.evidence.losses, []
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
        crowds.append(Crowd(change, cells, people, is_local))
    usual = remainder.smooth.typical_totals
    noise = np.minimum(evidence.totals_variance, evidence.variance * evidence.shape[1])
    noise += (_ORDINARY * usual) ** 2 + (1 + evidence.luck) * np.maximum(usual, 0)
    risen = in_crowds * (evidence.totals - usual - in_crowds / 2) / noise
    surplus = None
    if losses:
        surplus = Surplus.of(losses, weighted_sum(losses.steps * evidence.dropped, mean))
    for crowd in crowds:
        new = float(special.expit(_NEW + risen[crowd.steps].sum()))
        _judge(crowd, new * crowd.is_local, evidence, surplus)
    return crowds, surplus


def _judge(crowd: Crowd, new: float, evidence: Evidence, surplus: Surplus | None) -> None:
    """Weighs the common factor against those of newcomers who stay ever longer."""
    change, first = crowd.change, crowd.change.block.steps.start
    common, length = evidence.scale_factor[first], change.block.shape[0]
    of_stayers = evidence.factor_of(first, length)
    # A unit's events can pile up in one step, so their number says nothing of its size.
    new *= evidence.parts[0].terms.caps.of == "steps"
    if not (surplus and crowd.is_local and surplus.losses.steps[change.block.steps].all()):
        ratios = np.r_[common, 1 + _STAYS * (of_stayers - 1)] / common
        crowd.ratio = 1 + min(float(new * _STAY_PRIOR @ (ratios[1:] - 1)), _UNPROVEN)
        crowd.error = float(np.abs(ratios - crowd.ratio).max() / Z_90)
        return
    # What was kept of the crowd may itself be measured too low.
    slack = 1 + 2 / (change.size * change.information**0.5)
    lost = _STAYS * (of_stayers * slack - 1) / common * (of_stayers > 1)
    reached = 1 + (1.25 * length * (1 - 1 / of_stayers) > surplus.losses.most[:-1]).sum()
    usual = surplus.shares * (1 - 1 / common)
    in_layers = np.kron(np.eye(len(usual))[:reached], lost[:, None])
    gains = np.vstack([usual, in_layers]) - usual  # for each person, by guess and layer
    prior = np.r_[1 - new, np.tile(new * _STAY_PRIOR / reached, reached)] + 1e-6

    people = crowd.people.sum(axis=0, dtype=np.float64)
    core = people >= people.max() / 4
    read, variance = surplus.in_cells(crowd.cells[core])
    variance += (lost[1] * people[core].sum()) ** 2
    fits = -((read - gains * people[core].sum()) ** 2 / variance).sum(axis=1) / 2
    chances, sums = (
        special.softmax([np.log(prior), fits + np.log(prior)], axis=1),
        gains.sum(axis=1),
    )
    (guess, gain), spreads = chances @ gains, chances @ sums**2 - (chances @ sums) ** 2
    if guess.sum() > _UNPROVEN:  # As far as the losses leave it open, the guess is taken back.
        gain -= min(spreads[1] / spreads[0], 1) * guess * (1 - _UNPROVEN / guess.sum())
    surplus.values[:, crowd.cells] -= np.outer(gain, people)
    crowd.ratio = 1 + float(gain.sum())
    allowed = sums[fits >= fits.max() - Z_90**2 / 2]
    crowd.error = float(np.abs(allowed - gain.sum()).max() / Z_90)
