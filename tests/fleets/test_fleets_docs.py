import pytest
from manual import ROOT, commands, examples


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
