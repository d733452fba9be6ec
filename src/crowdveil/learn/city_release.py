"""From a prior's samples to a trained release network, and what it leaks on held-out steps."""

import math
from dataclasses import dataclass, replace

import numpy as np

from crowdveil.leakage.crowd_model import History
from crowdveil.leakage.paths import Paths
from crowdveil.leakage.release_network import (
    Outlook,
    Reading,
    TrainedRelease,
    features,
    no_memory,
    remembered,
)
from crowdveil.learn import city_game
from crowdveil.learn.fresh_adversaries import bits_about_counts, bits_about_person
from crowdveil.learn.samples import Samples, fit_outlook, split
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.manifest import Leakage, LearnedRecord
from crowdveil.model.progress import working


@dataclass(frozen=True, eq=False)
class Learned:
    release: TrainedRelease
    leakage: Leakage
    record: LearnedRecord


def learn_release(
    history: History,
    paths: Paths,
    near: Ints,
    slots: int,
    rmse: float,
    objective: str,
    rng: np.random.Generator,
) -> Learned:
    training, held_out = split(history, paths, slots)
    game = city_game.CityGame(training, near, rmse, for_users=objective == "worst-user")
    network, adversary, exposure = game.train(city_game.UPDATES, rng)
    training, held_out = training.with_exposure(exposure), held_out.with_exposure(exposure)
    with working("Training a fresh adversary"):
        seen, unseen = (network.run(s.counts, s.outlook, rng.random) for s in (training, held_out))
        clubs = held_out.person_clubs(unseen.gain)
        about_counts = bits_about_counts(
            (training, seen.released, seen.variance),
            (held_out, unseen.released, unseen.variance),
            near,
            rng,
        )
        about_person = bits_about_person(
            (training, seen.gain), (held_out, unseen.gain), int(clubs.argmax()), rng
        )
    outlook = fit_outlook(history, np.ones(len(history.counts), bool), slots)
    outlook = outlook._replace(exposure=outlook.exposure * exposure)
    release = TrainedRelease(network, outlook, _correlations(held_out.counts, unseen))
    # The held-out days may be quiet ones, and the published outlook has seen more than theirs.
    on_held_out = _club(adversary, held_out, unseen, near), clubs.max()
    on_all = _clubs_as_published(release, adversary, [training, held_out], history.regime, rng)
    silent = network.log_level == city_game.SILENT
    aggregate, worst_user = (not silent) * np.maximum(on_held_out, on_all) / math.log(2)
    leakage = Leakage(
        aggregate_bits_per_step=aggregate,
        worst_user_bits_per_step=worst_user,
        target_rmse=rmse,
        kind="estimated",
        worst_user_of="prior",
    )
    record = LearnedRecord(
        objective=objective,
        held_out_rmse=math.sqrt(np.mean((unseen.released - held_out.counts) ** 2)),
        aggregate_adversary_bits_per_step=(not silent) * about_counts,
        worst_user_adversary_bits_per_step=(not silent) * about_person,
    )
    return Learned(release, leakage, record)


def _clubs_as_published(
    release: TrainedRelease,
    adversary: list[Floats],
    parts: list[Samples],
    regime: Ints,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """Of the counts and of the worst person, in nats a step. `parts` are the prior's last steps."""
    steps = np.array([len(part.counts) for part in parts])
    regimes = np.split(regime[-steps.sum() :], steps.cumsum()[:-1])
    of_counts, of_people = [], []
    for part, own in zip(parts, regimes, strict=True):
        samples = replace(part, outlook=Outlook(*(each[own] for each in release.by_regime)))
        run = release.run(part.counts, own, rng.random)
        of_counts.append(_club(adversary, samples, run, release.network.near))
        of_people.append(samples.person_clubs(run.gain))
    shares = steps / steps.sum()
    return float(shares @ of_counts), float((shares @ np.array(of_people)).max())


def _club(adversary: list[Floats], samples: Samples, run: Reading, near: Ints) -> float:
    """In nats a step."""
    memory, total = no_memory(len(near)), 0.0
    for step, counts in enumerate(samples.counts):
        now = Outlook(*(part[step] for part in samples.outlook))
        mean, _ = city_game.forecast(adversary, now, features(now, memory, near))
        total += run.gain[step] ** 2 @ (counts - mean) ** 2
        memory = remembered(memory, run.released[step] - now.typical)
    return float(total / len(samples.counts))


def _correlations(counts: Floats, run: Reading) -> Floats:
    """Of errors in one cell at any two steps, at one step in any two cells, and anywhere."""
    errors, sd = run.released - counts, np.sqrt(run.variance)

    def pairs(values: Floats) -> Floats:
        alone = np.vdot(values, values)
        in_cell, at_step = (np.sum(values.sum(axis=axis) ** 2) - alone for axis in (0, 1))
        return np.array([in_cell, at_step, values.sum() ** 2 - in_cell - at_step - alone])

    correlations: Floats = np.clip(pairs(errors) / np.maximum(pairs(sd), 1e-30), 0, 1)
    return correlations
