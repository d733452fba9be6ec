"""Record and replay: the main test of the privacy guarantee.

One input is released while every noise call is recorded. Its neighbour is then released with
those same noisy outputs. If the calls are the same, their inputs lie within the declared
sensitivities, the noise pays for the stated ε, and the public files are identical, then nothing
but the noise separates the two inputs.
"""

import math
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from builders import table
from scipy import optimize

import crowdveil
from crowdveil.kernel import rehearsal
from crowdveil.kernel.noise import ExactNoise
from crowdveil.kernel.randomness import Randomness
from crowdveil.releases import result


class LeakError(AssertionError):
    pass


def require(condition, leak):
    if not condition:
        raise LeakError(leak)


class Recorder:
    def __init__(self, seed):
        self._real = ExactNoise(Randomness(np.random.default_rng(seed).bytes))
        self._key = self._real.key()
        self.calls = []

    def key(self):
        return self._key

    def measure(self, name, exact, sensitivity, noise):
        measurement = self._real.measure(name, exact, sensitivity, noise)
        self.calls.append((exact.copy(), measurement))
        return measurement


class Replayer:
    def __init__(self, recorder):
        self.key, self.waiting = recorder.key, list(recorder.calls)
        self.changes = []

    def measure(self, name, exact, sensitivity, noise):
        require(self.waiting, "the calls differ")
        recorded, measurement = self.waiting.pop(0)
        before = measurement.name, measurement.sensitivity, measurement.noise, recorded.shape
        require((name, sensitivity, noise, exact.shape) == before, "the calls differ")
        change = (exact - recorded).astype(object)
        self.changes.append((measurement, abs(change).sum(), (change**2).sum()))
        return measurement


def check_neighbours(rows, neighbour, area, *, whole_person=False, seed=0, command=None, **options):
    """`neighbour` differs from `rows` by one unit, or with `whole_person` by all of a person's.

    `command` is the function that publishes, if it is not `release`. A refusal made after the
    first noise is a result too, and must be the same for both.
    """
    command = command or crowdveil.release
    recorder = Recorder(seed)
    manifest, files = _publish(command, rows, area, recorder, options)
    replayer = Replayer(recorder)
    _, replayed_files = _publish(command, neighbour, area, replayer, options)
    require(not replayer.waiting, "the calls differ")
    privacy = manifest["privacy"]
    if whole_person:
        spent = _epsilon(replayer.changes, privacy["delta"])
        require(spent <= privacy["epsilon_whole_period"], "the whole period costs more than stated")
    else:
        declared = []
        for measurement, l1, l2_squared in replayer.changes:
            limit = measurement.sensitivity
            within = l2_squared <= limit.l2_squared and (limit.l1 is None or l1 <= limit.l1)
            require(within, f"{measurement.name} moved beyond its sensitivity")
            declared.append((measurement, limit.l1, limit.l2_squared))
        require(_epsilon(declared, privacy["delta"]) <= privacy["epsilon"], "too little noise")
    require(files == replayed_files, "the public files differ")
    return replayer.changes


def check_without_page(*arguments, **options):
    """Quicker. The page is made from what the other files hold, and nothing else."""
    with mock.patch.multiple(result, render_counts=lambda *_: {}, render_flows=lambda *_: {}):
        return check_neighbours(*arguments, **options)


def _publish(command, rows, area, source, options):
    traces = table(rows) if isinstance(rows, list) else rows
    with tempfile.TemporaryDirectory() as folder, rehearsal(source):
        try:
            if command in (crowdveil.query, crowdveil.query_values):
                answer = command(traces, area, **options) if area else command(**rows, **options)
                stated = {"epsilon": answer.epsilon, "delta": 0}
                return {"privacy": stated}, [answer.to_json(), repr(answer)]
            made = command(traces, area, output=folder, **options)
        except crowdveil.InputError as refusal:
            if "of the run's budget" not in str(refusal):
                raise
            asked = {"epsilon": options["epsilon"], "delta": options.get("delta", 1e-6)}
            return {"privacy": asked | {"epsilon_whole_period": math.inf}}, {"refused": True}
        files = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
    return made.manifest, files | {"printed": repr(made)}


def _epsilon(changes, delta):
    """From the noise itself, without crowdveil's accounting or dp-accounting."""
    pure = math.inf
    if all(measurement.noise.distribution == "discrete_laplace" for measurement, *_ in changes):
        pure = sum(l1 / measurement.noise.parameter for measurement, l1, _ in changes)
    if delta == 0:
        require(pure < math.inf, "not pure")
        return pure
    rho = sum(squared / (2 * m.noise.scale**2) for m, _, squared in changes)

    def at_order(log_excess):  # Canonne, Kamath and Steinke's conversion
        order = 1 + math.exp(log_excess)
        return rho * order + math.log1p(-1 / order) - math.log(delta * order) / (order - 1)

    best = optimize.minimize_scalar(at_order, bounds=(-6, 18), options={"xatol": 1e-9})
    return min(pure, best.fun * (1 - 1e-12))
