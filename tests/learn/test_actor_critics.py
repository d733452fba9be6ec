import json
import subprocess
import sys
import threading

import jax
import numpy as np
import pytest
from rota import Rota

import crowdveil
from benchmarks.instances import MODELS
from crowdveil.learn import training

pytestmark = pytest.mark.usefixtures("rough_solving")

WITHOUT_THE_EXTRA = "import sys; sys.modules.update(jax=None, optax=None, gymnasium=None)\n"
ON_A = {"distortion": 0.15, "steps": 10, "seed": 1}
FOR_USERS = {**ON_A, "objective": "worst-user"}
TWO_PEOPLE = {"groups": [{**MODELS["D"]["groups"][0], "people": 2}]}


@pytest.fixture(scope="module", autouse=True)
def _compile_once():
    """Runs that differ only in their length or their files share their compiled functions."""
    kept, compile_anew = {}, training.compiled

    def compiled(method):
        learner = getattr(method.__self__, "_learner", method.__self__)
        settings, problem = learner.settings, learner.problem
        key = method.__name__, settings.asynchronous, settings.tuned, problem.objective
        return kept.setdefault(key, compile_anew(method))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "compiled", compiled)
        yield


@pytest.fixture
def model(tmp_path):
    (file := tmp_path / "model.json").write_text(json.dumps(MODELS["A"]))
    return file


@pytest.mark.slow
def test_a2c_learns_what_laplace_noise_lacks_and_runs_without_jax(run, model, tmp_path):
    policy, plot = tmp_path / "policy.npz", tmp_path / "plot.html"
    options = ["--distortion=0.15", "--steps=10", "--seed=1", "--json", "--updates=250"]
    ran = run("solve", model, "--solver=a2c", *options, "-o", policy, "--plot", plot)
    learned = json.loads(ran.out)
    best, start = (crowdveil.solve(model, solver=name, **ON_A) for name in ("myopic", "dmlm"))
    assert learned["distortion"] == pytest.approx(0.15, rel=0.03)
    assert learned["aggregate_bits_per_step"] < 1.05 * best.aggregate_bits_per_step
    assert start.aggregate_bits_per_step > 1.2 * best.aggregate_bits_per_step
    assert "Convergence of a2c" in (page := plot.read_text(encoding="utf-8"))
    assert page.index("This is not differential privacy") < page.index("<h1>")

    script = f"import crowdveil; print(sum(crowdveil.open_policy({str(policy)!r}).step([1, 0])))"
    assert (
        subprocess.check_output([sys.executable, "-c", WITHOUT_THE_EXTRA + script]).strip() == b"1"
    )


@pytest.mark.slow
def test_a3c_lowers_a_users_leakage_with_stale_gradients(monkeypatch):
    Rota(3).impose(monkeypatch)
    learned = crowdveil.solve(TWO_PEOPLE, solver="a3c", updates=400, workers=3, **FOR_USERS)
    greedy = crowdveil.solve(TWO_PEOPLE, solver="greedy", **FOR_USERS)
    history = learned.convergence.to_pydict()
    assert history["update"] == list(range(1, 401))
    assert history["worker"] == [update % 3 for update in range(400)]
    assert history["staleness"] == [0, 1] + [2] * 398
    assert np.mean(history["distortion"][-50:]) == pytest.approx(0.15, rel=0.05)
    assert learned.distortion == pytest.approx(0.15, rel=0.03)
    assert learned.worst_user_bits_per_step < 0.95 * greedy.worst_user_bits_per_step


@pytest.mark.slow
def test_a3c_workers_go_on_while_one_is_held_up(monkeypatch):
    """The threads run freely, but for the first to explore, which waits for 20 updates."""
    noise, apply = training.ActorCritic.noise, training.Training._apply
    first, overtaken, caught_up = threading.Lock(), threading.Event(), threading.Event()

    def held_up(learner, rng):
        if first.acquire(blocking=False):
            assert overtaken.wait(300)
        elif overtaken.is_set():  # The others must not finish before it is back.
            assert caught_up.wait(300)
        return noise(learner, rng)

    def counted(self, gradients, report, number, staleness):
        apply(self, gradients, report, number, staleness)
        if len(self.history) == 20:
            overtaken.set()
        if staleness >= 20:
            caught_up.set()

    monkeypatch.setattr(training.ActorCritic, "noise", held_up)
    monkeypatch.setattr(training.Training, "_apply", counted)
    learned = crowdveil.solve(TWO_PEOPLE, solver="a3c", updates=30, workers=2, **FOR_USERS)
    history = learned.convergence.to_pydict()
    quick = history["worker"][0]
    assert history["worker"][:21] == [quick] * 20 + [1 - quick]
    assert history["staleness"][:21] == [0] * 20 + [20]


@pytest.mark.slow
def test_the_published_form_learns_too():
    history = crowdveil.solve(
        MODELS["A"], solver="a3c", preset="paper", updates=2500, workers=1, **ON_A
    ).convergence
    leakage, distortion = (history[name].to_numpy() for name in ("leakage_bits", "distortion"))
    assert leakage[-500:].mean() < 0.9 * leakage[:500].mean()
    assert distortion[-500:].mean() == pytest.approx(0.15, rel=0.1)


@pytest.mark.slow
def test_a_resumed_training_ends_as_an_unbroken_one(tmp_path, caplog):
    options = {"solver": "a2c", "updates": 30, **ON_A}
    whole = crowdveil.solve(MODELS["A"], **options)
    options["checkpoint"] = tmp_path / "training.npz"
    assert len(crowdveil.solve(MODELS["A"], time_limit=1e-9, **options).convergence) == 1
    assert "after 1 of 30 updates. Add --resume" in caplog.text
    with pytest.raises(crowdveil.InputError, match="already exists"):
        crowdveil.solve(MODELS["A"], **options)
    with pytest.raises(crowdveil.InputError, match="from another training"):
        crowdveil.solve(MODELS["A"], resume=True, **options | {"distortion": 0.1})
    resumed = crowdveil.solve(MODELS["A"], resume=True, **options)
    assert resumed.convergence.equals(whole.convergence)
    assert resumed.to_dict() == whole.to_dict()

    options["checkpoint"].write_bytes(options["checkpoint"].read_bytes()[:-100])
    with pytest.raises(crowdveil.InputError, match="damaged"):
        crowdveil.solve(MODELS["A"], resume=True, **options)


@pytest.mark.slow
def test_a_nan_stops_training_and_keeps_the_last_good_checkpoint(run, model, tmp_path, monkeypatch):
    apply = training.Training._apply

    def spoil(self, gradients, *rest):
        if len(self.history) == 7:
            gradients = jax.tree.map(lambda part: np.full(part.shape, np.nan, "f"), gradients)
        apply(self, gradients, *rest)

    command = ["solve", model, "--solver=a2c", "--distortion=0.15", "--steps=10", "--updates=12"]
    command += ["--checkpoint", tmp_path / "training.npz", "-o", tmp_path / "policy.npz"]
    with monkeypatch.context() as patch:
        patch.setattr(training.Training, "_apply", spoil)
        ran = run(*command)
    assert ran.status == 2
    assert "NaN at update 8" in ran.err
    assert not (tmp_path / "policy.npz").exists()
    assert run(*command, "--resume").status == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "tilted", "preset": "paper"}, "--preset goes with --solver a2c or a3c"),
        ({"workers": 2}, "--workers goes with --solver a3c"),
        ({"preset": "fast"}, "tuned or paper"),
        ({"updates": 0}, "--updates must be"),
        ({"time_limit": float("nan")}, "--time-limit must be"),
        ({"resume": True}, "needs the --checkpoint"),
        ({"resume": True, "checkpoint": "none.npz"}, "no checkpoint"),
        ({"checkpoint": "same", "output": "same"}, "is the --output"),
        ({"plot": "plot.png"}, "web page"),
        ({"distortion": 0}, "nothing for a2c to learn"),
    ],
)
def test_bad_options_are_refused_before_training(options, message):
    with pytest.raises(crowdveil.InputError, match=message):
        crowdveil.solve(MODELS["A"], **{"solver": "a2c", **ON_A, **options})


def test_a_model_too_large_to_learn_is_refused():
    crowd = {"groups": [{**MODELS["E"]["groups"][0], "people": 24}]}
    with pytest.raises(crowdveil.InputError, match="at most 300 count vectors"):
        crowdveil.solve(crowd, solver="a3c", distortion=1)


def test_without_the_extra_the_commands_say_how_to_install_it(run, model, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("crowdveil.learn")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "jax", None)
    area = [
        "--bbox=5,45,6,46",
        "--grid=10km",
        "--start=2024-05-13",
        "--end=2024-05-15",
        "--every=1h",
    ]
    prior = ["--mechanism=adversarial", "--prior", model, "--prior-is-public", "--rmse=1"]
    commands = [["solve", model, "--distortion=0.1", f"--solver={name}"] for name in ("a2c", "a3c")]
    for command in [*commands, ["release", model, *area, *prior, "-o", model.parent / "out"]]:
        ran = run(*command)
        assert ran.status == 2
        assert "pip install '.[learn]'" in ran.err
