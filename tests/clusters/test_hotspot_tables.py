"""`hotspots` on tables, and on SaTScan's and FleXScan's files."""

import csv
import json
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from builders import town_zones
from graphs import f_measure, grid_pairs, is_connected

import crowdveil
from benchmarks.hotspots_published import PUBLISHED
from crowdveil import InputError
from crowdveil.clusters.maps import adjacency
from crowdveil.clusters.scan.evidence import kulldorff_ratio

QUICK = {"method": "profile", "replicates": 0}
IDS = ["01", "02", "03", "04", "05", "06"]
CASES = [5, 4, 30, 33, 6, 0]
PATH = "01 02\n02 03\n03 04\n04 05\n05 06\n"


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def lines(form, *columns):
    return "".join(form.format(*row) + "\r\n" for row in zip(IDS, *columns, strict=False))


@pytest.mark.parametrize(
    "text",
    [
        "cell,count,expected\n" + lines("{},{},5", CASES),
        "\ufeffCases by ward;;\n\n Expected ;ID;Cases\n" + lines('5,0;"{}";{}', CASES) + ";;\n",
        "note\tzone\tobserved\texpected\n" + lines("a, b\t{}\t{}\t5e0", CASES),
        "cell\t\tcount\texpected\n" + lines("{}\t{}\t\t\t\uff15", CASES) + "Total\t78\t30",
    ],
)
@pytest.mark.parametrize(
    "neighbours",
    [
        PATH,
        "from,to,metres\n" + PATH.replace(" ", ",").replace("\n", ",7\n"),
        "02\t01 03\n04\t03 05\n06\t05\n01",
    ],
)
def test_tables_as_people_save_them(write, text, neighbours):
    found = crowdveil.hotspots(write("c.csv", text), neighbours=write("n.txt", neighbours), **QUICK)
    (cluster,) = found.clusters
    assert (cluster.cells, cluster.observed, cluster.expected) == (["03", "04"], 63, 10)
    assert cluster.log_likelihood_ratio == pytest.approx(63 * np.log(6.3) - 53)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_data_frames_keep_their_integer_ids(frame):
    pairs = grid_pairs(1, 6) + 10
    for neighbours in (pairs, frame({"a": pairs[:, 0], "b": pairs[:, 1]}), {12: [11, 13]}):
        table = frame({"ward": range(10, 16), "n": CASES})
        found = crowdveil.hotspots(
            table, columns="cell=ward,count=n", neighbours=neighbours, **QUICK
        )
        assert found.clusters[0].cells == [12, 13]


def test_satscan_and_flexscan_files_agree(write):
    people = [100, 100, 200, 200, 100, 300]
    # SaTScan's cases may come a line each, and places without cases are left out.
    cases = "".join(f"{cell} 1 2001/11/3\n" * count for cell, count in zip(IDS, CASES, strict=True))
    satscan = crowdveil.hotspots(
        write("s.cas", cases),
        population=write("s.pop", lines("{} 2000 {}", people)),
        coordinates=write("s.geo", lines("{}\t45.0\t5.{}", range(6))),
        **QUICK,
    )
    flexscan = crowdveil.hotspots(
        write("f.cas", lines("{} {} {}", CASES, people)), neighbours=write("f.mtr", PATH), **QUICK
    )
    for (cluster,) in (satscan.clusters, flexscan.clusters):
        assert (cluster.cells, cluster.expected) == (["03", "04"], pytest.approx(78 * 0.4))
        assert cluster.relative_risk == pytest.approx((63 / 400) / (15 / 600))


def satscan(write, cases, people):
    geo = write("s.geo", lines("{}\t\t45.0\t5.{}", range(6)))
    files = {"counts": write("s.cas", cases), "population": write("s.pop", people)}
    return crowdveil.hotspots(**files, coordinates=geo, **QUICK)


@pytest.mark.parametrize("date", ["06/26/2010", "6-7-2010", "06/2010", "2010*6*7", "2010", ""])
@pytest.mark.parametrize("gap", ["\t", "\t\t\t", "   ", " \t"])
def test_satscans_dates_and_blanks(write, date, gap):
    cases = lines(gap.join(["{}", "{}", date]), CASES).replace("02" + gap, "02 ")
    (cluster,) = satscan(write, cases, lines(gap.join(["{}", "2010", "50"]))).clusters
    assert (cluster.cells, cluster.observed, cluster.expected) == (["03", "04"], 63, 26)


def test_satscans_month_comes_before_its_day(write):
    cases = "".join(lines(f"{{}} {{}} 03/0{day}/2010", [9] * 6) for day in range(1, 8))
    (cluster,) = satscan(write, cases + "04 50 03/04/2010", lines("{} 2010 50")).clusters
    assert (cluster.cells, cluster.start) == (["04"], datetime(2010, 3, 4, tzinfo=UTC))


@pytest.mark.parametrize("time", ["", "2010", "2010/1/1"])
@pytest.mark.parametrize(("young", "old"), [("1", "2"), ("young f", "old f")])
def test_covariates_are_adjusted_for_and_are_no_times(write, time, young, old):
    # Cells 03 and 04 have old people, who run ten times the risk. Only 06 has a higher risk.
    people = {young: [900, 900, 100, 100, 900, 900], old: [100, 100, 900, 900, 100, 100]}
    cases = {young: [9, 9, 1, 1, 9, 39], old: [10, 10, 90, 90, 10, 40]}
    (cluster,) = satscan(
        write,
        "".join(lines(f"{{}} {{}} {time} {kind}", cases[kind]) for kind in cases),
        "".join(lines(f"{{}} 2010 {{}} {kind}", people[kind]) for kind in people),
    ).clusters
    assert (cluster.cells, cluster.start) == (["06"], None)
    assert cluster.expected == pytest.approx(900 * 68 / 3800 + 100 * 250 / 2200)


@pytest.mark.parametrize(("first", "last"), [("1990", "2000"), ("1990/7/1", "07/2000")])
def test_populations_are_interpolated_between_censuses(write, first, last):
    # Cell 03 grows from 1,000 people to 11,000, and one in ten of all people is a case each year.
    people = lines(f"{{}} {first} 1000") + lines(
        f"{{}} {last} {{}}", [1000, 1000, 11000, *[1000] * 3]
    )
    grown = np.interp(range(1988, 2003), [1990, 2000], [100, 1100]).astype(int)
    cases = "".join(
        lines(f"{{}} {{}} {year}", [100, 100, count, 100, 100, 100])
        for year, count in enumerate(grown, 1988)
    )
    assert all(each.log_likelihood_ratio < 1 for each in satscan(write, cases, people).clusters)
    (one_year,) = satscan(write, lines("{} {} 1993", [0, 0, 90, 0, 0, 0]), people).clusters
    assert one_year.expected == pytest.approx(90 * 4000 / 9000, rel=0.01)


@pytest.mark.parametrize("number", ["1,204.5", "1.204,5", "1\xa0204,5", "1'204.5", "1204,5"])
def test_marks_between_thousands(write, number):
    table = write("c.csv", f"cell;count;expected;x;y\na;2000;{number};−1;0\nb;0;3;0;0\n")
    assert crowdveil.hotspots(table, **QUICK).clusters[0].expected == 1204.5


def test_points_on_a_grid_have_its_neighbours():
    row, column = np.divmod(np.arange(20), 5)
    graph = adjacency.of_points(np.column_stack([column * 0.7, row * 1.0]))
    assert sorted(graph.pairs.tolist()) == sorted(grid_pairs(4, 5).tolist())
    scattered = np.random.default_rng(0).random((40, 2))[[*range(40), 3]]
    assert is_connected(range(41), adjacency.of_points(scattered).pairs)


PARIS = datetime(2024, 3, 25, tzinfo=ZoneInfo("Europe/Paris"))


@pytest.mark.parametrize(
    ("times", "start"),
    [
        (list(range(2000, 2024, 2)), 2016),
        ([f"2001/11/{day}" for day in range(1, 13)], datetime(2001, 11, 9, tzinfo=UTC)),
        ([f"{day} May 2024" for day in range(1, 13)], datetime(2024, 5, 9, tzinfo=UTC)),
        ([f"{day}/05/2024" for day in range(8, 20)], datetime(2024, 5, 16, tzinfo=UTC)),
        ([date(2020, month, 1) for month in range(1, 13)], datetime(2020, 9, 1, tzinfo=UTC)),
        ([PARIS + timedelta(days=day) for day in range(12)], PARIS + timedelta(days=8)),
    ],
)
def test_steps_of_every_kind(times, start):
    counts = np.random.default_rng(0).poisson([3, 9, 20, 4, 30, 1], (12, 6))
    counts[8:10, 2:4] += 40
    step, cell = np.nonzero(counts)
    table = pd.DataFrame(
        {"cell": cell, "time": [times[at] for at in step], "count": counts[step, cell]}
    )
    for when in ({}, {"start": start, "end": times[10] if start == 2016 else None}):
        found = crowdveil.hotspots(table, neighbours=grid_pairs(1, 6), **when, **QUICK).clusters[0]
        assert (found.cells, found.start) == ([2, 3], start)
    assert crowdveil.hotspots(table, neighbours=grid_pairs(1, 6), at=start, **QUICK).clusters[
        0
    ].cells == [2, 3]


def test_a_missing_noisy_count_is_not_a_zero(write, caplog):
    table = write("c.csv", "cell,noisy\n01,4.2\n02,40.5\n03,\n04,38.1\n05,-1.3\n06,NA\n")
    found = crowdveil.hotspots(table, neighbours=write("n", PATH), expected=5, epsilon=1, **QUICK)
    assert [cluster.cells for cluster in found.clusters] == [["02"], ["04"]]
    assert "2 counts are missing" in caplog.text


def test_the_command_writes_tables_geojson_and_a_page(run, write, tmp_path):
    zones = town_zones(tmp_path / "zones.geojson", ["=cmd()", "</script><b>", "C"])
    table = write("c.csv", "zone,cases\n=cmd(),40\n</script><b>,45\n")
    ran = run(
        "hotspots",
        table,
        "--zones",
        zones,
        "--expected=5",
        "--replicates=19",
        "-o",
        tmp_path / "out",
    )
    assert (ran.status, ran.out.splitlines()[0]) == (0, "1 hot spot (p ≤ 0.05) (confidential)")
    (row,) = csv.DictReader((tmp_path / "out" / "hotspots.csv").read_text().splitlines())
    assert (row["size"], row["relative_risk"], row["cells"]) == ("2", "8.5", "'=cmd() </script><b>")
    (feature,) = json.loads((tmp_path / "out" / "hotspots.geojson").read_text())["features"]
    assert feature["properties"]["p_value"] == 0.05
    assert np.ptp(feature["geometry"]["coordinates"][0], axis=0) == pytest.approx([0.02, 0.02])
    page = (tmp_path / "out" / "report.html").read_text()
    assert "</script><b>" not in page
    assert "as confidential as they are" in page
    again = run("hotspots", table, "--zones", zones, "-o", tmp_path / "out")
    assert (again.status, "already exists" in again.err) == (2, True)


@pytest.mark.parametrize("sigma", [None, 2])
def test_only_hot_spots_of_exact_counts_are_confidential(write, tmp_path, sigma):
    table = write("c.csv", "cell,count,x,y\n" + lines("{},{},{},0", CASES, range(6)))
    found = crowdveil.hotspots(table, expected=5, sigma=sigma, output=tmp_path / "out", **QUICK)
    assert repr(found).splitlines()[0].endswith("(confidential)") is (sigma is None)
    (tmp_path / "usual").mkdir(mode=0o777 if sigma else 0o700)
    assert (tmp_path / "out").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_a_result_with_no_cluster_is_saved(write, tmp_path):
    table = write("c.csv", "cell,count,x,y\n" + lines("{},0,{},0", range(6)))
    assert crowdveil.hotspots(table, expected=2, output=tmp_path / "out").table.num_rows == 0
    assert "No count is above" in (tmp_path / "out" / "report.html").read_text()


GOOD = "cell,count\n" + lines("{},{}", CASES)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "no rows"),
        (GOOD, {"neighbours": None}, "Nothing says which cells"),
        (GOOD, {"neighbours": "1 2\n2 3\n"}, "names the cell '1'.*like '01'"),
        (GOOD, {"population": "1 2000 50\n"}, "has the cell '1', which is not in the counts"),
        (GOOD, {"population": "01 2000 50\n"}, "Cell '02' has a count, but not a population"),
        (GOOD, {"coordinates": "01 45 5\n"}, "has the cell '02', which is not in the coordinates"),
        (GOOD, {"coordinates": "01 4500 5\n"}, "--planar"),
        (GOOD + "01,3\n", {}, "'01 3' .* repeats a cell"),
        (GOOD + "07,3,5\n", {}, "has 3 values"),
        (GOOD + "07,many\n", {}, "'07 many' .* no plain number"),
        (GOOD + "07,2.5\n", {}, "Cell '07' has a count of 2.5. Exact counts are whole"),
        (GOOD, {"population": "id;pop\n01;1.200\n02;900"}, "can be read in two ways"),
        (GOOD.replace("count", "noisy"), {}, "called noisy. Give their --epsilon"),
        (GOOD + ",2\n", {}, "has no cell"),
        ("\0".join(GOOD), {}, "not utf-8 text"),
        (GOOD.replace("count", "n"), {}, "--columns count=NAME"),
        ("cell,count,date\n" + lines("{},1,03/04/2024"), {}, "with the year first"),
        (lines("{} 1 {}", range(6)), {"population": lines("{} 9")}, "a time or a baseline"),
        ("cell,count,low,high\n01,1,0,2", {}, "Give the release's folder"),
    ],
)
def test_bad_files_are_named(write, text, options, message):
    files = {
        name: content and write(name, content)
        for name, content in {"neighbours": PATH, **options}.items()
    }
    with pytest.raises(InputError, match=message):
        crowdveil.hotspots(write("counts.csv", text), **files)


def test_new_york_leukaemia(shared_data):
    cases, neighbours = (
        shared_data / "ny_leukemia" / f"flexscan_ny_{name}.txt" for name in ("cases_ex", "w")
    )
    rows = np.loadtxt(cases)

    def ratio(tracts):
        return kulldorff_ratio(*rows[np.array(tracts, int) - 1, 1:].sum(axis=0), 552)

    for published, tracts in PUBLISHED.items():
        assert ratio(tracts) == pytest.approx(published, abs=1e-4)
    best = crowdveil.hotspots(
        cases, neighbours=neighbours, max_size=15, penalty=0, **QUICK
    ).clusters[0]
    assert best.log_likelihood_ratio == pytest.approx(ratio(best.cells))
    assert best.log_likelihood_ratio > 20.8014
    listed = [list(map(int, line.split())) for line in neighbours.read_text().splitlines()]
    assert is_connected(best.cells, [(line[0], other) for line in listed for other in line[1:]])


@pytest.mark.slow
def test_new_york_leukaemia_by_default_is_the_part_that_the_evidence_supports(shared_data):
    folder = shared_data / "ny_leukemia"
    cases, people, places = (folder / f"satscan_ny_{of}.txt" for of in ("cases", "pop", "coords"))
    found = crowdveil.hotspots(cases, population=people, coordinates=places, replicates=19, seed=0)
    tracts = np.array(found.clusters[0].cells, int)
    assert f_measure(tracts, PUBLISHED[11.6713]) > 0.7
    assert found.clusters[0].probabilities[tracts - 1].min() > 0.25
    assert found.clusters[0].p_value == 0.05
