"""Small files as they turn up in practice. These skip when ../shared/cases is absent."""

import json

import pyarrow.parquet as pq
import pytest


@pytest.mark.slow
def test_the_cases(shared_data, run, monkeypatch, tmp_path):
    folder = shared_data.parent / "cases"
    if not folder.is_dir():
        pytest.skip("the cases are not in ../shared/cases")
    for name, case in json.loads((folder / "cases.json").read_text()).items():
        monkeypatch.chdir(folder / name)
        ran = run("aggregate", *case["aggregate"], "-o", output := tmp_path / f"{name}.parquet")
        if "total" in case:
            assert ran.status == 0, (name, ran.err)
            assert sum(pq.read_table(output)["count"].to_pylist()) == case["total"], name
        else:
            assert (ran.status, case["refused"] in ran.err) == (2, True), name
