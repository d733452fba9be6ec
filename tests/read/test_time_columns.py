"""Times that are spread over columns, or whose zone is in a name. The clock here is Tokyo's."""

from datetime import UTC
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
from builders import town
from saved import EXPECTED, ROWS, counts, saver, text

import crowdveil
from crowdveil import InputError

TOKYO = town(tz="Asia/Tokyo", start="2024-05-13T09:00", end="2024-05-15T09:00")
LOCAL = [
    {**row, "t": (t := row["time"].astimezone(ZoneInfo("Asia/Tokyo"))), "u": t.astimezone(UTC)}
    | {"hhmm": 100 * t.hour + t.minute, "h12": t.hour % 12, "half": "AP"[t.hour // 12]}
    for row in ROWS
]


@pytest.fixture
def saved(tmp_path):
    def write(names, values):
        content = text(f"user,{names},lat,lon", f"{{person}},{values},{{lat}},{{lon}}", LOCAL)
        return saver(tmp_path)(content)

    return write


@pytest.mark.parametrize(
    ("names", "values"),
    [
        ("time", "{t:%Y%m%d%H%M}"),
        ("time", "{t:%Y%m%d%H%M%S}"),
        ("time", "{u:%Y%m%dT%H%M%SZ}"),
        ("time", "{t:%F %H:%M %p}"),
        ("time", "{t:%F} {h12}:{t:%M %p}"),
        ("time", "{t:%F %I:%M:%S.000%p}"),
        ("timestamp,am_pm", "{t:%FT%T,%p}"),
        ("timestamp,am_pm", "{t:%F %T},midday"),
        ("timestamp,am_pm", "{unix},{t:%p}"),
        ("timestamp_utc,am_pm", "{u:%F %T,%p}"),
        ("date,time,ampm", "{t:%Y.%m.%d,%I:%M},{half}"),
        ("timestamp,date,day,hour,minute", "{t:%F %T,%F,%d,%H,%M}"),
        ("date,date_utc,time_utc", "{t:%F},{u:%F,%R}"),
        ("date,time", "{t:%F %T},{t:%I:%M %p}"),
        ("date,time,meridiem", "{t:%F,%I:%M,%p}"),
        ("date,time", "{t:%F} 12:00:00 AM,{t:%R}"),
        ("date,time", "{t:%F}T00:00:00.000Z,{t:%T}"),
        ("date,hour", "{t:%F %T},{t.hour}"),
        ("date,day,time", "{t:%F,%a,%R}"),
        ("Date (UTC),Time (UTC)", "{u:%F,%R}"),
        ("utc_date,time", "{u:%F,%R}"),
        ("utc_date,timestamp", "{u:%F},{t:%FT%T%z}"),
        ("utc_date,day,time", "{u:%F},{t:%d,%F %R}"),
        ("local_date,timestamp_utc", "{t:%F},{u:%F %R}"),
    ],
)
def test_the_same_counts(names, values, saved):
    assert counts(saved(names, values), TOKYO) == EXPECTED


@pytest.mark.parametrize(
    ("names", "values", "options"),
    [
        ("outcome", "{t:%F %R}", {"columns": "time=outcome"}),
        ("checkoutClock", "{t:%F %R}", {"columns": "time=checkoutClock"}),
        ("When (GMT)", "{u:%F %R}", {"columns": "time=When (GMT)"}),
        ("gpsutctime", "{u:%F %R}", {"columns": "time=gpsutctime"}),
        ("GMTTIME", "{u:%F %R}", {"columns": "time=GMTTIME"}),
        ("timestamp_utc,ampm", "{u:%F %I:%M,%p}", {"time_format": "%Y-%m-%d %I:%M %p"}),
        ("mgmt_time", "{t:%F %R}", {"columns": "time=mgmt_time"}),
        ("timestamp_utc,am_pm", "{u:%F %T},{t:%p}", {"columns": "time=timestamp_utc"}),
        ("date,time_utc,ampm", "{u:%F,%I:%M,%p}", {"columns": "time=date+time_utc+ampm"}),
        ("utc_date,timestamp", "{u:%F},{u:%F %R}", {"times_in": "UTC"}),
        ("time,utc_offset", "{u:%F %R},+00:00", {"columns": "time=time+utc_offset"}),
        ("time,utc_offset", "{u:%FT%R},+00", {"columns": "time=time+utc_offset"}),
        ("timestamp,AM/PM", "{t:%FT%I:%M,%p}", {"columns": "time=timestamp+AM/PM"}),
        ("timestamp,AM/PM", "{t:%F %I:%M,%p}", {"time_format": "%Y-%m-%d %I:%M %p"}),
        ("a,b,c", "{t:%F,%I:%M,%p}", {"columns": "person=1,time=2+3+4,lat=5,lon=6"}),
        ("date,time", "{t:%F},{hhmm}", {"time_format": "%Y-%m-%d %H%M"}),
        ("date,time", "{t:%F,%H.%M}", {"time_format": "%Y-%m-%d %H.%M"}),
        ("date,hour", "{t:%j/%Y},{t.hour}", {"time_format": "%j/%Y %H:%M"}),
    ],
)
def test_the_same_counts_with_an_option(names, values, options, saved):
    assert counts(saved(names, values), TOKYO, **options) == EXPECTED


@pytest.mark.parametrize(
    ("names", "values", "options", "message"),
    [
        ("timestamp,AM/PM", "{t:%F %I:%M,%p}", {}, "time=TIME.AMPM"),
        ("date,time,ampm", "{t:%F,%I:%M,%p}", {"time_format": "%Y-%m-%d %I:%M"}, "%p in any"),
        ("date,time_utc,ampm", "{u:%F,%I:%M,%p}", {"time_format": "%Y-%m-%d %I:%M"}, "%p in any"),
        ("date,time_utc,ampm", "{u:%F,%R},{t:%p}", {}, "AM and PM disagrees"),
        ("timestamp_utc,am_pm", "{u:%F %I:%M,%p}", {}, "AM and PM disagrees"),
        ("utc_date,timestamp", "{u:%F},{t:%F %R}", {}, "may be local.*--times-in"),
        ("time,utc_offset", "{t:%F %R},540", {}, "If a column gives the zones"),
        ("date,hour,minute,upload_timestamp", "{t:%F,%H,%M},{unix}", {}, "'minute'"),
        ("date,time,ampm", "{t:%F,%I:%M},nachm.", {}, "nachm"),
    ],
)
def test_an_ending_is_never_ignored(names, values, options, message, saved):
    with pytest.raises(InputError, match=message):
        counts(saved(names, values), TOKYO, **options)


def test_a_twelve_hour_date_does_not_overrule_its_clock(saved):
    agreeing = [
        row for row in ROWS if 1 <= row["time"].astimezone(ZoneInfo("Asia/Tokyo")).hour <= 12
    ]
    assert counts(saved("date,time", "{t:%F %I:%M},{t:%R}"), TOKYO) == counts(
        pd.DataFrame(agreeing)
    )


def test_times_in_32_bits_are_refused():
    frame = pd.DataFrame(row | {"time": row["time"].timestamp()} for row in ROWS)
    with pytest.raises(InputError, match="32-bit"):
        counts(frame.astype({"time": "float32"}))


def test_typed_parts(tmp_path):
    frame = pd.DataFrame(ROWS)
    local = frame["time"].dt.tz_convert("Asia/Tokyo").dt.tz_localize(None)
    for parts in (
        {"date": local.dt.normalize(), "time": local - local.dt.normalize()},
        {"date": frame["time"].dt.date, "time": local},
        {"time": local, "ampm": local.dt.strftime("%p")},
    ):
        frame.assign(**parts).to_parquet(file := tmp_path / "a.parquet")
        assert counts(file, TOKYO) == counts(frame.assign(**parts), TOKYO) == EXPECTED


@pytest.mark.parametrize("time_format", [None, "%m/%d/%Y %I:%M %p", "%m/%d/%Y %I:%M"])
def test_a_local_am_or_pm_leaves_typed_times_in_utc_alone(time_format, tmp_path):
    frame = pd.DataFrame(ROWS).assign(ampm=[f"{row['t']:%p}" for row in LOCAL])
    frame["timestamp_utc"] = frame.pop("time").dt.tz_localize(None)
    frame.to_excel(sheet := tmp_path / "a.xlsx", index=False)
    for traces in (frame, sheet):
        assert counts(traces, TOKYO, time_format=time_format) == EXPECTED


def test_a_few_times_that_are_read_by_accident_publish_nothing(saved, tmp_path):
    file = saved("date,time", "{t:%F},{hhmm}")  # 5 would pass for five o'clock.
    crowdveil.budget_init(ledger := tmp_path / "ledger", epsilon=1)
    for area in (TOKYO, None):
        with pytest.raises(InputError, match=r"Most times cannot be read.*--time-format"):
            crowdveil.release(file, area, epsilon=1, ledger=ledger)
    with pytest.raises(InputError, match="Most times"):
        crowdveil.entropy(file, TOKYO, no_privacy=True)
    assert not crowdveil.budget_show(ledger).charges


def test_rows_without_a_time_are_no_sign_of_a_misreading(tmp_path):
    for row in ("a,NULL,45,5\n", "a,0000-00-00 00:00:00,45,5\n", "a,1899-12-30,0,0\n"):
        assert counts(saver(tmp_path)(text() + row * 2 * len(ROWS))) == EXPECTED


def test_day_numbers_are_refused_where_no_period_would_show_them_up(saved):
    with pytest.raises(InputError, match="day numbers"):
        crowdveil.release(saved("time", "45425.5"), epsilon=1)
