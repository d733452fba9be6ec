"""Runs the workers of `a2c` and `a3c` on shared parameters, and keeps their checkpoints."""

import logging
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from crowdveil.leakage.finite.learned import Actor
from crowdveil.leakage.finite.solvers import Problem
from crowdveil.learn.actor_critic import ActorCritic, Report, Shared
from crowdveil.learn.checkpoint import Checkpoint
from crowdveil.learn.compiling import compiled
from crowdveil.learn.laplace_start import check_learnable, laplace_price, on_target
from crowdveil.learn.settings import PRESETS
from crowdveil.model.arrays import Floats
from crowdveil.model.errors import CrowdveilError
from crowdveil.model.progress import working

_log = logging.getLogger(__name__)

COLUMNS = {
    "leakage_bits": float,
    "distortion": float,
    "multiplier": float,
    "worker": int,
    "staleness": int,  # the updates that other workers made while this one's was computed
}
_SAVE_SECONDS = 10
_USUAL_VECTORS = 40  # Larger models get fewer episodes, to take about as long.


@dataclass(frozen=True, kw_only=True)
class Options:
    """The arguments of `solve` with the same names."""

    preset: str = "tuned"
    updates: int | None = None
    workers: int | None = None
    time_limit: float = 270
    checkpoint: Path | None = None
    resume: bool = False


class Training:
    def __init__(self, problem: Problem, name: str, options: Options) -> None:
        check_learnable(problem, name)
        model, settings = problem.model, PRESETS[options.preset][name]
        fewer = min(1, _USUAL_VECTORS / len(model.counts)) ** 2
        settings = replace(
            settings,
            workers=options.workers or settings.workers,
            updates=options.updates or settings.updates,
            episodes=max(round(fewer * settings.episodes), min(settings.episodes, 2)),
        )
        self._problem, self._options, self._settings = problem, options, settings
        self._learner = learner = ActorCritic(problem, settings)
        law = model.law_of_counts(model.chain.laws(learner.mdps[0].steps)).mean(axis=0)
        self._shared = learner.first_shared(
            laplace_price(model.distortion, law, problem.target.distortion)
        )
        self._workers = list(map(learner.first_beliefs, problem.rng(4).spawn(settings.workers)))
        self._rows: list[tuple[float, ...]] = []
        self._checkpoint = None
        if options.checkpoint is not None:
            method = f"{name} {options.preset} {settings.workers}"
            self._checkpoint = Checkpoint(options.checkpoint, problem, method)
            if options.resume:
                self._shared, self._workers, rows = self._checkpoint.load(self._state())
                self._rows = list(map(tuple, rows))
                if len(rows) >= settings.updates:
                    _log.warning("The checkpoint has %d updates already: none is added.", len(rows))
        self._explore, self._update = compiled(learner.explore), compiled(self._checked_update)
        self._lock, self._stop = threading.Lock(), threading.Event()

    @property
    def history(self) -> Floats:
        """A row of `COLUMNS` for each update."""
        return np.array(self._rows).reshape(-1, len(COLUMNS))

    def run(self) -> Actor:
        settings = self._settings
        self._began = self._saved = time.monotonic()
        try:
            with (
                working("Training", lambda: len(self._rows) / settings.updates),
                ThreadPoolExecutor(settings.workers) as threads,
            ):
                try:
                    list(threads.map(self._work, range(settings.workers)))
                finally:
                    self._stop.set()
        except KeyboardInterrupt:
            if self._checkpoint:
                _log.warning("Interrupted. To go on from %s, add --resume.", self._checkpoint.file)
            raise
        finally:  # Also after Ctrl-C or a failure: the shared parameters are always good ones.
            self._save()
        if len(self._rows) < settings.updates:
            _log.warning(
                "Training stopped at its --time-limit, after %s of %s updates. %s",
                f"{len(self._rows):,}",
                f"{settings.updates:,}",
                "Add --resume to go on." if self._checkpoint else "A longer one may leak less.",
            )
        weights = jax.tree.map(np.asarray, self._shared.networks["actor"])
        del weights["log_concentration"]
        prices = np.full(1, float(self._shared.multipliers.price))
        return on_target(Actor(self._problem.model, prices, **weights), self._problem)

    def _work(self, number: int) -> None:
        """No worker waits for another's steps. The lock is held only to add its own gradient."""
        try:
            while not self._stop.is_set():
                with self._lock:
                    copy, seen = self._shared, len(self._rows)
                rng = np.random.default_rng([self._problem.seed, 5, number, seen])
                noise = self._learner.noise(rng)
                gradients, worker, report = self._explore(copy, self._workers[number], noise)
                report = jax.device_get(report)
                with self._lock:
                    if self._stop.is_set() or len(self._rows) >= self._settings.updates:
                        return
                    self._apply(gradients, report, number, len(self._rows) - seen)
                    self._workers[number] = worker
                    if time.monotonic() > self._saved + _SAVE_SECONDS:
                        self._save()
                    if time.monotonic() > self._began + self._options.time_limit:
                        return
        finally:
            self._stop.set()

    def _apply(self, gradients: Any, report: Report, number: int, staleness: int) -> None:
        done = len(self._rows) / self._settings.updates
        shared, finite = self._update(self._shared, gradients, report, done)
        if not finite:
            kept = "Give --checkpoint to keep the last good parameters."
            if self._checkpoint:
                kept = f"The last good checkpoint is kept in {self._checkpoint.file}."
            raise CrowdveilError(
                f"The loss turned NaN at update {len(self._rows) + 1:,}, so training stopped. "
                f"{kept} Try another --seed, or --solver auto."
            )
        self._shared, problem = shared, self._problem
        price, shares, _ = jax.device_get(shared.multipliers)
        per_person = problem.model.people if problem.for_users else 1
        leakage, multiplier = np.array([shares @ report.leakage, price / per_person]) / math.log(2)
        self._rows.append((leakage, report.distortion.mean(), multiplier, number, staleness))

    def _checked_update(
        self, shared: Shared, gradients: Any, report: Report, done: float
    ) -> tuple[Shared, jax.Array]:
        shared = self._learner.update(shared, gradients, report, done)
        finite = [jnp.isfinite(part).all() for part in jax.tree.leaves((shared, report))]
        return shared, jnp.stack(finite).all()

    def _state(self) -> tuple[Shared, list[Any], Floats]:
        return self._shared, self._workers, self.history

    def _save(self) -> None:
        if self._checkpoint:
            self._checkpoint.save(self._state())
        self._saved = time.monotonic()
