"""Small files as they turn up in practice. These skip when ../shared/cases is absent."""

import json

import pyarrow.parquet as pq
import pytest

CASES = [
    "geometry-column",
    "id-letter-case",
    "longitude-to-360",
    "place-ids",
    "literal-z-in-format",
    "offset-column",
    "one-file-swapped",
    "part-left-out",
    "row-number-as-id",
    "trips-as-events",
    "utc-times-local-days",
    "zeroed-id",
    "zone-of-the-area",
]


@pytest.mark.parametrize("name", CASES)
def test_a_case(name, shared_data, run, monkeypatch, tmp_path):
    folder = shared_data.parent / "cases"
    if not folder.is_dir():
        pytest.skip("the cases are not in ../shared/cases")
    case = json.loads((folder / "cases.json").read_text())[name]
    monkeypatch.chdir(folder / name)
    ran = run("aggregate", *case["aggregate"], "-o", tmp_path / "counts.parquet")
    if "total" in case:
        assert ran.status == 0, ran.err
        assert sum(pq.read_table(tmp_path / "counts.parquet")["count"].to_pylist()) == case["total"]
    else:
        assert ran.status == 2
        assert case["refused"] in ran.err
