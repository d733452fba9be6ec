import json

import pytest
from builders import table, town_zones, townsfolk

import crowdveil

SETTINGS = """
traces = ["data/traces.csv"]
bbox = [5, 45, 5.03, 45.02]
grid = "zones.geojson"
start = 2024-05-13
end = 2024-05-15T00:00:00
every = "1d"
tz = "Europe/Paris"
epsilon = 2
max_steps = 1
columns = { person = "who", time = 2 }
ledger = "budget.ledger"

[release]
epsilon = 0.5
output = "out"
fresh = false
allow-empty = true

[aggregate]
output = "true.csv"
"""


@pytest.fixture
def job(tmp_path, monkeypatch):
    """A folder with everything in it, run from somewhere else."""
    (folder := tmp_path / "job" / "data").mkdir(parents=True)
    rows = table(townsfolk(20)).to_pandas().rename(columns={"person": "who"})
    rows.to_csv(folder / "traces.csv", index=False)
    town_zones(folder.parent / "zones.geojson", "abc")
    crowdveil.budget_init(folder.parent / "budget.ledger", epsilon=3)
    (file := folder.parent / "job.toml").write_text(SETTINGS, encoding="utf-8-sig", newline="\r\n")
    monkeypatch.chdir(tmp_path)
    return file


def test_one_file_serves_every_command_and_typed_options_come_first(run, job):
    assert run("release", "--config", job, "--unit=person-day").status == 0
    manifest = json.loads((job.parent / "out" / "manifest.json").read_bytes())
    assert (manifest["privacy"]["epsilon"], manifest["privacy"]["unit"]) == (0.5, "person-day")
    assert (manifest["area"]["grid"], manifest["caps"]["max_steps"]) == ("zones", 1)
    assert manifest["area"]["end"] == "2024-05-15T00:00:00+02:00"
    assert "not read" in run("release", "--config", job, "--unit=person-day").err
    assert "ε = 2," in run("plan", "--config", job).out
    assert "ε = 7," in run("plan", "--epsilon=7", "--config", job).out
    assert run("aggregate", "--config", job).status == 0
    assert (job.parent / "true.csv").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SETTINGS.replace("ledger =", "legder ="), "Did you mean ledger?"),
        (SETTINGS.replace("[release]", "[relase]"), "'relase'"),
        (SETTINGS.replace("fresh = false", "seed = 1"), "[release] in"),
        (SETTINGS.replace("0.5", "true"), "--epsilon"),
        (SETTINGS.replace("0.5", "{ a = 1 }"), "not a table"),
        (SETTINGS.replace("0.5", "[1, 2]"), "--epsilon"),
        (SETTINGS.replace("max_steps = 1", "max_steps = 1.5"), "--max-steps"),
        (SETTINGS.replace("max_steps = 1", "max_steps = 1\nmax-steps = 2"), "twice"),
        (SETTINGS.replace('"out"', '""'), "output in --config is empty"),
        ("epsilon: 1", "not TOML"),
        ("tz = 'é'".encode("cp1252"), "not TOML in UTF-8"),
        (None, "cannot be read"),
    ],
    ids=range(12),
)
def test_mistakes_are_refused(text, message, run, tmp_path):
    file = tmp_path / "job.toml"
    if text is not None:
        file.write_bytes(text.encode() if isinstance(text, str) else text)
    ran = run("release", "--config", file)
    assert ran.status == 2
    assert message in ran.err


def test_hotspots_reads_its_own_table_only_and_by_any_long_name(run, tmp_path, monkeypatch):
    given = {}

    def stop(*_, **options):
        given.update(options)
        raise crowdveil.InputError("far enough")

    monkeypatch.setattr(crowdveil, "hotspots", stop, raising=False)
    (file := tmp_path / "job.toml").write_text('epsilon = 1\n[hotspots]\ngrid = "1km"')
    assert "far enough" in run("hotspots", "counts.csv", "--config", file).err
    assert given == {"counts": "counts.csv", "grid": "1km"}


def test_a_ledger_takes_its_budget_from_its_own_table_only(run, tmp_path):
    (file := tmp_path / "job.toml").write_text('ledger = "a.ledger"\nepsilon = 1\n')
    assert "--epsilon" in run("budget", "init", "--config", file).err
    file.write_text(file.read_text() + "[budget.init]\nepsilon = 9")
    assert run("budget", "init", "--config", file).status == 0
    assert json.loads(run("budget", "show", "--json", "--config", file).out)["epsilon"] == 9
