"""Monte Carlo p-values, by Besag and Clifford's sequential rule."""

import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numba
import numpy as np

from crowdveil.model.progress import working

_LEVEL = 0.05
_MOST_CELLS_AT_ONCE = 30_000_000


def p_values(
    scores: list[float],
    replicate: Callable[[np.random.Generator], float],
    replicates: int,
    seed: np.random.SeedSequence,
    cells: int,
) -> tuple[list[float], int]:
    """For each score its p-value, and how many replicates were used.

    A score is dropped once so many replicates have matched it that it cannot reach 0.05. Its
    p-value is then matches / replicates so far, which is still exact. Each replicate has its own
    generator and they are counted in order, so the number of threads changes nothing.
    """
    enough = math.floor(_LEVEL * (replicates + 1) + 1e-9) or replicates + 1
    matches, settled, used = [0] * len(scores), dict[int, float](), 0
    threads = max(1, min(numba.config.NUMBA_NUM_THREADS, _MOST_CELLS_AT_ONCE // cells))
    running: deque[Future[float]] = deque()
    with (
        working("Simulating maps without clusters", lambda: used / replicates),
        ThreadPoolExecutor(threads) as pool,
    ):
        while used < replicates and len(settled) < len(scores):
            while len(running) < min(2 * threads - 1, replicates - used):
                running.append(pool.submit(replicate, np.random.default_rng(seed.spawn(1)[0])))
            chance, used = running.popleft().result(), used + 1
            for number, score in enumerate(scores):
                # Exact counts tie, and rounding must not break a tie in the cluster's favour.
                matches[number] += chance >= score - 1e-9 * (1 + abs(score))
                if matches[number] == enough:
                    settled.setdefault(number, enough / used)
        pool.shutdown(cancel_futures=True)
    full = ((count + 1) / (replicates + 1) for count in matches)
    return [settled.get(number, p) for number, p in enumerate(full)], used
