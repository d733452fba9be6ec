import re
from pathlib import Path

import pytest
from manual import ROOT, commands, examples

import crowdveil
from crowdveil.cli.app import root_command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_quick_start_runs(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, names = ROOT / "docs" / "quick-start.md", {}
    assert [run(*command).status for command in commands(page)] == [0] * 6
    for example in examples(page, "python"):
        exec(example, names)
    assert names["evening"].low < names["evening"].count < names["evening"].high


def test_the_page_on_finite_models_runs(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, names = ROOT / "docs" / "finite-models.md", {}
    assert [run(*command).status for command in commands(page)] == [0] * 3
    exec(examples(page, "python")[0], names)
    assert sum(names["policy"].step([1, 1, 1])) == 3


def test_the_readme_publishes_the_cab_week_with_both_mechanisms(run, cabs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cabspottingdata").symlink_to(cabs)
    releases = [command for command in commands(ROOT / "README.md") if command[0] == "release"]
    assert [run(*command).status for command in releases] == [0, 0]
    manifests = [crowdveil.open_release(folder).manifest for folder in ("cab-week", "cab-week-3")]
    assert [manifest["mechanism"] for manifest in manifests] == ["dp", "pamdrm-agg"]
    assert manifests[1]["leakage"]["aggregate_bits_per_step"] <= 45


def test_every_command_in_the_docs_has_options_that_exist():
    """Also those that take too long to run here."""
    known = root_command().commands
    lines = [line for page in PAGES for line in commands(page)]
    for name, *words in lines:
        command = known[name].commands[words.pop(0)] if name == "budget" else known[name]
        assert command.make_context(name, words).args == []
    assert {"audit", "compare", "obfuscate"} <= {name for name, *_ in lines}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_in_the_docs_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_example_in_the_docs_runs(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = [run(*command) for command in commands(ROOT / "docs" / "budget.md")]
    assert [each.status for each in ran] == [0] * 5
    assert "Charge 2" in ran[-1].out


def test_the_example_in_the_manual_runs():
    (example,) = examples(ROOT / "docs" / "epsilon-audit.md", "python")
    exec(example, names := {})
    assert 3 < names["found"].lower_bound <= 4


@pytest.mark.parametrize("name", ["fleets.md", "queries.md"])
def test_the_examples_run(name, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, names = ROOT / "docs" / name, {}
    assert {run(*command).status for command in commands(page)} == {0}
    for example in examples(page, "python"):
        exec(example, names)
    if name == "fleets.md":
        assert names["noisy"].correlations == pytest.approx(names["exact"].correlations, abs=0.1)
    else:
        assert [names[one].certified for one in ("total", "mean", "riders")] == [True, True, False]
