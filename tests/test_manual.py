"""The manual's examples run, its options exist, and its links lead somewhere."""

import math
import re
from pathlib import Path

import pytest
import typer
from manual import DOCS, PAGES, ROOT, anchors, commands, examples, links

import crowdveil
from crowdveil.cli.app import root_command

APP = root_command()
COMMANDS = APP.commands
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture
def follow(run, tmp_path, monkeypatch):
    """Does what a page says in an empty folder, and gives the names that its Python defines."""
    monkeypatch.chdir(tmp_path)

    def follow(name, shell=True):
        page, names = DOCS / name, {}
        for options in examples(page, "toml"):
            Path("city.toml").write_text(options, encoding="utf-8")
        for command in commands(page) if shell else []:
            ran = run(*command)
            assert ran.status == 0, ran.err
        for example in examples(page, "python"):
            exec(example, names)
        return names

    return follow


@pytest.mark.slow
def test_the_tutorial(follow):
    evening = follow("tutorial.md")["evening"]
    assert evening.low < evening.count < evening.high


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "folder", "key"),
    [
        ("append.md", "wednesday", "parts"),
        ("config.md", "monday", "privacy"),
        ("least-leakage.md", "thursday", "leakage"),
        ("private-area.md", "chosen", "area_choice"),
    ],
)
def test_a_guide_makes_its_release(follow, page, folder, key):
    follow(f"guides/{page}")
    assert crowdveil.open_release(folder).manifest[key]


def test_the_guide_to_the_ledger(follow, run):
    follow("guides/ledger.md")
    assert "Charge 1" in run("budget", "show", "city.ledger").out


def test_the_guide_to_queries(follow):
    names = follow("guides/queries.md")
    assert [names[one].certified for one in ("total", "mean", "riders")] == [True, True, False]


@pytest.mark.slow
def test_the_guide_to_fleets(follow):
    names = follow("guides/fleets.md")
    assert names["noisy"].correlations == pytest.approx(names["exact"].correlations, abs=0.1)


@pytest.mark.slow
def test_the_guide_to_finite_models(follow):
    assert sum(follow("guides/finite-models.md")["policy"].step([1, 1, 1])) == 3


@pytest.mark.slow
def test_the_guide_to_testing_an_epsilon(follow):
    assert 3 < follow("guides/epsilon-audit.md")["found"].lower_bound <= 4


@pytest.mark.slow
def test_the_hot_spot_in_an_array(follow):
    assert follow("guides/hot-spots.md", shell=False)["best"].p_value == 0.01


@pytest.mark.slow
def test_the_gymnasium_environment(follow):
    assert follow("guides/training.md", shell=False)["reward"] < 0


@pytest.fixture
def publish_cabs(run, cabs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cabspottingdata").symlink_to(cabs)

    def publish(page, folder):
        (release,) = [command for command in commands(page) if command[-1] == folder]
        assert run(*release).status == 0
        return crowdveil.open_release(release[-1]).manifest

    return publish


@pytest.mark.slow
def test_the_readme_states_what_its_cab_week_costs(publish_cabs):
    whole_week = publish_cabs(ROOT / "README.md", "cab-week")["privacy"]["epsilon_whole_period"]
    rounded_up = math.ceil(100 * whole_week) / 100
    assert f"ε = {rounded_up}" in (ROOT / "README.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_benchmarks_cab_week_leaks_little(publish_cabs):
    manifest = publish_cabs(DOCS / "benchmarks.md", "cab-week-3")
    assert manifest["leakage"]["aggregate_bits_per_step"] <= 45


@pytest.mark.slow
def test_the_readme_protects_its_prior(publish_cabs):
    assert publish_cabs(ROOT / "README.md", "cab-week-3")["prior"]["protected"]


@every_page
def test_commands_parse(page, tmp_path, monkeypatch):
    """Also those that take too long to run here."""
    monkeypatch.chdir(tmp_path)
    for options in examples(page, "toml"):
        Path("city.toml").write_text(options, encoding="utf-8")
    for name, *words in commands(page):
        command = COMMANDS[name].commands[words.pop(0)] if name == "budget" else COMMANDS[name]
        assert command.make_context(name, words, parent=typer.Context(APP)).args == []


def test_the_manual_names_every_option_and_no_other():
    commands = [*COMMANDS.values(), *COMMANDS["budget"].commands.values()]
    options = {name for one in commands for option in one.params for name in option.opts}
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    named = set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))
    assert named - {"--help"} == {name for name in options if name.startswith("--")}


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_every_page_is_in_the_index_and_the_sites_menu():
    pages = {page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")}
    assert {path for path, _ in links(DOCS / "index.md")} >= pages - {"index.md"}
    assert set(re.findall(r"\S+\.md", (ROOT / "mkdocs.yml").read_text(encoding="utf-8"))) == pages
