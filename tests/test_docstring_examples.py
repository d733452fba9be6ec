import doctest

import pytest

import crowdveil

# These take over a second.
SLOW = {"audit", "audit_epsilon", "compare", "demo", "find_hotspots", "hotspots"}
EXAMPLES = [
    pytest.param(example, id=example.name, marks=[pytest.mark.slow] * (name in SLOW))
    for name in crowdveil.__all__
    for example in doctest.DocTestFinder().find(
        getattr(crowdveil, name), name, globs={"crowdveil": crowdveil}
    )
    if example.examples
]


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_prints_what_it_shows(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(example).failed == 0
