import json
import os
import subprocess
import sys
import zipfile

import pytest
from manual import ROOT

import crowdveil
import crowdveil.cli


def test_the_export_list():
    """Every name here is a promise to users. Add with care, and never remove."""
    assert " ".join(crowdveil.__all__) == (
        "Answer Area Audit Balance BudgetError CanonicalPairs Comparison ConfidentialHeatmap "
        "Correlation Counts CrowdveilError Entropy EpsilonAudit Flows Hotspot Hotspots InputError "
        "Inspection Obfuscation Obfuscator Plan Policy Release Simulation Solution TooFew Total "
        "Totals aggregate audit audit_epsilon budget_init budget_show cca compare correlate demo "
        "dp_cca entropy export find_hotspots fit_model flows hotspots inspect obfuscate "
        "open_policy open_release plan query query_values release report simulate solve totals"
    )
    assert all(getattr(crowdveil, name).__doc__ for name in crowdveil.__all__)
    assert not hasattr(crowdveil, "Publication")


@pytest.mark.slow
def test_a_release_is_made_from_a_wheel_without_pandas(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site := tmp_path / "site")
    for only_for_tests in ("pandas", "polars", "opendp", "h3", "jax", "pyspark", "matplotlib"):
        (site / f"{only_for_tests}.py").write_text("raise ImportError")
    script = (
        "import crowdveil.cli; print(crowdveil.__file__, flush=True)\n"
        "crowdveil.simulate(people=300, days=1, output='city.parquet'); crowdveil.cli.main()"
    )
    area = ["--bbox=-5.1,45.43,-4.9,45.57", "--grid=5km", "--start=2024-05-06", "--end=2024-05-07"]
    printed = subprocess.check_output(
        [
            sys.executable,
            "-c",
            script,
            "release",
            "city.parquet",
            *area,
            "--epsilon=9",
            "-o",
            "out",
        ],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(site)},
        text=True,
    )
    assert printed.startswith(str(site))
    assert json.loads((tmp_path / "out" / "manifest.json").read_bytes())["simulated"]


def test_results_show_in_a_notebook_with_text_escaped(tmp_path):
    (file := tmp_path / "a.csv").write_text("<i>,time,lat,lon\nann,1715558400,45,5\n")
    shown = crowdveil.inspect(file, columns="person=1")._repr_html_()
    assert "person=&lt;i&gt;" in shown
