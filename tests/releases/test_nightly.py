import json
from datetime import UTC, datetime, timedelta

import pyarrow.parquet as pq
import pytest
from builders import table, town, town_options, townsfolk

import crowdveil
from crowdveil import InputError
from crowdveil.model import area, area_request

pytestmark = pytest.mark.usefixtures("seeded")


@pytest.fixture
def clock(monkeypatch):
    class Clock(datetime):
        shows, tick = datetime(2024, 5, 14, 2, tzinfo=UTC), timedelta()

        @classmethod
        def now(cls, zone):
            cls.shows += cls.tick
            return cls.shows - cls.tick

    for module in (area, area_request):
        monkeypatch.setattr(module, "datetime", Clock)
    return Clock


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize(("start", "has_ledger"), [("2024-05-13", True), ("yesterday", False)])
def test_one_command_serves_every_night(run, tmp_path, clock, start, has_ledger):
    traces, nights, ledger = tmp_path / "traces.parquet", tmp_path / "nights", tmp_path / "ledger"
    crowdveil.budget_init(ledger, epsilon=8, unit="person-day")
    options = [*town_options(start=start, end="today", every="6h"), "--epsilon=8"]
    options += ["--unit=person-day", "--json", *["--ledger", ledger] * has_ledger]

    def night(day, days_exported, *more):
        clock.shows = datetime(2024, 5, day, 2, tzinfo=UTC)
        pq.write_table(table(townsfolk(100, range(0, 24 * days_exported, 6))), traces)
        ran = run("release", traces, *options, *more, "-o", nights / "town-{date}")
        return ran.status, json.loads(ran.out)

    status, first = night(14, 1)
    assert (status, first["outcome"]) == (0, "published")
    assert first["folder"] == str(nights / "town-2024-05-13")
    before = contents(nights)
    assert night(14, 2) == (0, first | {"outcome": "unchanged"})
    assert night(14, 1, "--epsilon=7") == (2, {"outcome": "refused"})
    assert night(15, 1) == (2, {"outcome": "too_few"})  # The export is late.
    assert contents(nights) == before
    assert night(15, 2)[1]["outcome"] == "published"
    _, caught_up = night(18, 5)
    assert (caught_up["start"][:10], caught_up["end"][:10]) == ("2024-05-13", "2024-05-18")
    assert caught_up["privacy"]["epsilon"] <= 8
    assert [each.name[-2:] for each in sorted(nights.iterdir())] == ["13", "14", "17"]
    first_rows, all_rows = ((nights / f"town-2024-05-{day}/counts.csv") for day in (13, 17))
    assert all_rows.read_bytes().startswith(first_rows.read_bytes())
    before = contents(nights)
    assert night(15, 5)[1]["outcome"] == "unchanged"
    assert night(16, 5) == (2, {"outcome": "refused"})  # Its last day is in a later folder.
    assert contents(nights) == before


def test_today_is_that_of_the_zone_and_stays_put_at_midnight(clock):
    clock.shows, clock.tick = datetime(2024, 5, 14, 6, 59, 59, tzinfo=UTC), timedelta(hours=1)
    made = town(start="Yesterday", end="today", tz="America/Los_Angeles")
    assert "2024-05-12 00:00 to 2024-05-13 00:00" in str(area.with_default_step(made, "1d"))


@pytest.mark.parametrize(
    ("output", "where", "said"),
    [
        ("{date}/counts", town(), "in the last name"),
        ("{date}", {"tz": "UTC"}, "--end today"),
        ("{date}", {"end": "today"}, "Give --tz"),
        ("cut-{date}", town(), "not a whole release"),
    ],
)
def test_what_cannot_be_dated_is_refused(tmp_path, output, where, said):
    (cut := tmp_path / "cut-2024-05-12").mkdir()
    (cut / "counts.csv").touch()
    with pytest.raises(InputError, match=said):
        crowdveil.release("unread.csv", where, epsilon=1, output=tmp_path / output)
