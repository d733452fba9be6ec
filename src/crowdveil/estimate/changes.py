"""Changes that smoothing would erase: crowds, closures, holidays, outages.

One rule covers them all. Over any block of cells and steps, the estimates must agree with the
measurements to within the noise of that block. The clearest block that does not is fitted at its
measured size, then the next, until the scan is quiet. A doubtful one is fitted in part.
"""

import math

import numpy as np
from scipy import special

from crowdveil.estimate.effects import fit
from crowdveil.estimate.evidence import Evidence
from crowdveil.estimate.extents import FAINTEST, Change, locate
from crowdveil.estimate.remainder import ADDED, MULTIPLIED, Block, Remainder
from crowdveil.estimate.scan import Judge, moving_sums, suspects
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.measurement import Noise

# All in log odds.
CLEAR = 3.0
_SHARPENING = 1.0  # what a suspect may gain when its exact extent is found
_BESIDE = 7.0  # against a change going on beside one that was found
_MOST_DOUBT = 12.0

_MOST_ORDINARY, _CLOSED = 1.5, 0.85  # the shares by which a smoothed block may rise, and fall
_ROUNDS, _LARGE = 6, 20_000_000  # Two rounds must do for a release of more counts than this.
_MOST_WORK = 6  # times that a round may read as many counts as the release has
_MOST_CHANGES = 300
_STRAY = {False: 7, True: 17}  # deviations that normal, or Laplace, noise passes once in 10¹⁰ draws
_MOST_TRIES = 150  # in a round, and along a trail
_LARGEST_TRAIL = 20_000  # counts, in one of its blocks


def doubt_for(leeway: float) -> float:
    """The log odds against a change, beyond its rivals.

    A false alarm costs some twenty variances of a count's noise, whatever its block. `leeway` is
    the smooth estimate's squared error in the same unit, and alarms may add a few percent to it.
    """
    return float(np.clip(7.8 - math.log(leeway + 1e-9), 0.9, _MOST_DOUBT))


def smallest_crowd(noise: Noise, cell_steps: int, steps: int, kept_steps: int) -> int:
    """The people who must stay in one cell for `steps` to be found nine times in ten."""
    judge = Judge(np.zeros(2), noise.distribution == "discrete_laplace")
    # The leeway is unknown before the release. This is for a person in each cell and step.
    needed = doubt_for(min(1 / noise.variance, 1) * cell_steps) + math.log(cell_steps) + CLEAR
    sizes = np.arange(1, 60, 0.01)  # in standard deviations
    gains = judge.gain(np.array([[sizes, np.ones_like(sizes)]]), ADDED, steps)
    size = np.interp(needed, gains, sizes) + special.ndtri(0.9)
    return max(math.ceil(size * math.sqrt(steps * noise.variance) / kept_steps), 1)


def find_changes(
    remainder: Remainder, days: Ints, doubt: float, smoothed: Remainder | None = None
) -> list[Change]:
    """Fits them into `remainder`. Those that the `smoothed` one takes in well enough are left."""
    judge = Judge(remainder.information(), remainder.evidence.heavy_tails)
    found: list[Change] = []
    size = remainder.whole.size
    for _ in range(_ROUNDS if size < _LARGE else 2):
        scores, kinds, ends = suspects(remainder, judge, max(doubt - _SHARPENING, 1.5))
        clear, start = False, remainder.counts_read
        for _ in range(_MOST_TRIES):
            work = (remainder.counts_read - start) / (size + 2_000_000)
            if not len(scores) or work > _MOST_WORK or len(found) > _MOST_CHANGES:
                break
            # After a clear change, doubtful ones wait for a fresh scan.
            if scores.max() < doubt + CLEAR and (clear or work > 1):
                break
            best = scores.argmax()
            block, kind = Block(*(slice(*side) for side in ends[best].tolist())), int(kinds[best])
            done = _overlap(ends, block) > 0.3
            if not (smoothed and _is_ordinary(block, kind, judge, remainder, smoothed)):
                change = locate(remainder, judge, block, kind, days, doubt)
                if change.log_odds > (CLEAR if clear else FAINTEST):
                    fit(change, remainder)
                    found += [change] if smoothed else _follow(change, remainder, judge, days)
                    clear |= change.log_odds > CLEAR
                    done |= _overlap(ends, change.block) > (0 if change.log_odds > 0 else 0.1)
            scores, kinds, ends = scores[~done], kinds[~done], ends[~done]
        if not clear or len(found) > _MOST_CHANGES:
            break
    return found


def restore_strays(evidence: Evidence, cells: slice, mean: Floats, variance: Floats) -> None:
    """Little noise and spiky counts can leave more astray than the search has time for."""
    counts = evidence.counts(slice(None), cells)
    noise = evidence.variance[:, None] + evidence.luck[:, None] * np.maximum(counts, mean).clip(0)
    astray = (counts - mean) ** 2 > _STRAY[evidence.heavy_tails] ** 2 * noise
    mean[astray], variance[astray] = counts[astray], noise[astray]


def _is_ordinary(
    block: Block, kind: int, judge: Judge, remainder: Remainder, smoothed: Remainder
) -> bool:
    """Smoothing takes in most of it, as it does a weekend, and is not led astray by its size."""
    seen = remainder.by_step(block).sum(axis=2)
    excess, information = seen[MULTIPLIED]
    if excess > _MOST_ORDINARY * information * remainder.seen(block.steps):
        return False
    if excess + information**0.5 < -_CLOSED * information:
        return False
    left = smoothed.by_step(block).sum(axis=2)
    return bool(
        judge.gain(left, kind, block.size) < 3 or 2 * abs(left[kind, 0]) < abs(seen[kind, 0])
    )


def _follow(change: Change, remainder: Remainder, judge: Judge, days: Ints) -> list[Change]:
    """A change that was fitted, and then what goes on beside it, as a parade does."""
    found = [change]
    for last in found:
        while last.log_odds > 1 and last.block.size <= _LARGEST_TRAIL and len(found) < _MOST_TRIES:
            block, gain = _likeliest_beside(last, remainder, judge)
            if gain < _BESIDE + FAINTEST + _SHARPENING:
                break
            beside = locate(remainder, judge, block, last.kind, days, _BESIDE, rivals=False)
            if beside.log_odds > FAINTEST:
                fit(beside, remainder)
                found.append(beside)
            if beside.log_odds < 1:
                break
    return found


def _likeliest_beside(change: Change, remainder: Remainder, judge: Judge) -> tuple[Block, float]:
    """The block of the same shape nearby that changed most in the same direction, and its gain."""
    reach, shape = change.block.widened(1, remainder.whole), change.block.shape
    terms = np.concatenate([piece.terms() for piece in remainder.pieces(reach)], axis=2)
    for axis, length in enumerate(shape, 2):
        terms = moving_sums(terms, length, axis)
    gains = judge.gain(terms, change.kind, change.block.size)
    gains *= terms[change.kind, 0] * change.size > 0
    corner = np.add(np.unravel_index(gains.argmax(), gains.shape), [side.start for side in reach])
    return Block(*map(slice, corner.tolist(), (corner + shape).tolist())), float(gains.max())


def _overlap(ends: Ints, block: Block) -> Floats:
    """The share of the larger of two blocks that they have in common."""
    starts, stops = np.array([(side.start, side.stop) for side in block]).T
    common = np.maximum(np.minimum(ends[..., 1], stops) - np.maximum(ends[..., 0], starts), 0)
    overlap: Floats = common.prod(axis=1) / np.maximum(np.diff(ends).prod(axis=(1, 2)), block.size)
    return overlap
