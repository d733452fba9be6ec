from dataclasses import replace
from datetime import datetime
from fractions import Fraction
from zoneinfo import ZoneInfo

import pytest
from builders import START, fix, journey, table, town, town_zones, townsfolk
from hypothesis import given, settings
from hypothesis import strategies as st
from replay import LeakError, check_neighbours, check_without_page

import crowdveil
from crowdveil.kernel import Contributions, Price, Session
from crowdveil.releases.methods import METHODS

# The clocks go back in Paris on the second day, which has 25 hours.
PARIS = ZoneInfo("Europe/Paris")
AUTUMN = datetime(2024, 10, 26, tzinfo=PARIS).astimezone(START.tzinfo)
AUTUMN_DAYS = {"start": "2024-10-26", "end": "2024-10-29", "tz": "Europe/Paris"}

# The unit that differs: always in the empty cell, always on the move, or anything at all.
visits = st.one_of(
    st.just([(quarter / 4, 5) for quarter in range(-8, 300)]),
    st.just([(hour + 0.5, hour % 6) for hour in range(73)]),
    st.lists(st.tuples(st.floats(-2, 75), st.integers(0, 8)), min_size=1, max_size=80),
)


def with_kinds(rows):
    """A person's value changes from row to row."""
    return [row | {"kind": "aab"[number % 3]} for number, row in enumerate(rows)]


@pytest.mark.slow
@pytest.mark.parametrize("count", METHODS)
@settings(max_examples=8)
@given(
    visits=visits,
    by=st.sampled_from([None, "kind=a"]),
    people=st.sampled_from([3, 40, 150]),
    every=st.sampled_from(["1h", "30m", "7h", "1d"]),
    unit=st.sampled_from(["person", "person-day"]),
    delta=st.sampled_from([0, 1e-6]),
    epsilon=st.sampled_from([0.3, 1, 6]),
    max_steps=st.sampled_from([None, None, 1, 5, 24, 500]),
    allow_empty=st.booleans(),
    adding=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_only_noise_separates_neighbours(count, visits, people, every, adding, seed, **options):
    """Every line in the table of methods is enrolled here."""
    method = METHODS[count]
    if method.command == "flows":
        options |= {"command": crowdveil.flows, "commutes": count == "commutes"}
    else:
        options["count"] = count
    if method.rule.dwells:
        options["unit"] = "person"
    others = with_kinds(townsfolk(people, range(73), seed, AUTUMN))
    # The id sorts first and the rows come first, so anything that hangs on order would shift.
    own = with_kinds([fix("a target", hour, cell, AUTUMN) for hour, cell in visits])
    by_day = options["unit"] == "person-day"
    kept = [row for row in own if by_day and row["time"].astimezone(PARIS).day != 27]
    pair = (own + others, kept + others)[:: -1 if adding else 1]
    check_without_page(*pair, town(every=every, **AUTUMN_DAYS), seed=seed, **options)


@pytest.mark.slow
@pytest.mark.parametrize("delta", [0, 1e-6])
@pytest.mark.parametrize("whole_person", [False, True])
@pytest.mark.parametrize("count", ["arrivals", "flows", "visitors"])
def test_a_row_that_is_a_trip_belongs_to_the_day_of_its_start(count, whole_person, delta):
    """The target's trips of two days all arrive in one cell and step, just after midnight."""
    others = [journey(n, n % 71, n % 5, n % 71 + 0.5, n % 3) for n in range(300)]
    late, early = ([journey(-1, hour, 5, 24.5, 5)] * 9 for hour in (23.9, 24.1))
    options = {"command": crowdveil.flows} if count == "flows" else {"count": count}
    options |= {"epsilon": 4, "delta": delta, "unit": "person-day", "max_steps": 4}
    neighbour, area = others + early * (not whole_person), town(end="2024-05-15", every="1h")
    changes = check_without_page(
        others + late + early, neighbour, area, whole_person=whole_person, **options
    )
    if count == "arrivals":
        assert changes[-1][1] == 4 * (1 + whole_person)


def homebody(hours=range(48)):
    return [fix("a target", hour + 0.5, 5) for hour in hours]


@pytest.mark.parametrize("delta", [0, 1e-6])
def test_someone_who_stays_put_reaches_each_sensitivity(delta):
    """So the bounds are tight, and the test above would notice one that was too low."""
    others = townsfolk(100)
    changes = check_neighbours(
        homebody() + others, others, town(), epsilon=1, delta=delta, allow_empty=True
    )
    expected = {"sizes", "habits", "counts"} | ({"totals", "lengths"} if delta else set())
    assert {measurement.name.split()[0] for measurement, *_ in changes} == expected
    for measurement, l1, squared in changes:
        limit = measurement.sensitivity
        assert (squared / limit.l2_squared if delta else l1 / limit.l1) > 0.9


@pytest.mark.parametrize("delta", [0, 1e-6])
@pytest.mark.parametrize("days", [2, 10])
def test_the_whole_period_figure_covers_all_of_a_person(days, delta):
    hours = range(24 * days)
    others, area = townsfolk(30, hours), town(end=f"2024-05-{13 + days}")
    options = {"epsilon": 5, "delta": delta, "unit": "person-day"}
    assert check_neighbours(homebody(hours) + others, others, area, whole_person=True, **options)


@pytest.mark.parametrize("kind", ["hexagons", "zones"])
def test_other_grids(kind, tmp_path):
    grid = "h3:8" if kind == "hexagons" else town_zones(tmp_path / "zones.geojson", "abc")
    others = townsfolk(40)
    assert check_neighbours(homebody() + others, others, town(grid=grid), epsilon=5, max_steps=9)


PRIOR = {"prior_is_public": True, "rmse": 1}
COMMANDS = {
    "counts": {"epsilon": 5, "max_steps": 4},
    "events": {"epsilon": 5, "max_steps": 4, "count": "events"},
    "chosen area": {"epsilon": 50, "area": {"tz": "UTC"}},
    "pamdrm-agg": {"mechanism": "pamdrm-agg", **PRIOR},
    "pamdrm-user": {"mechanism": "pamdrm-user", **PRIOR},
    "append": {"area": {"end": "2024-05-15"}},
    "query": {"command": crowdveil.query, "epsilon": 1, "relative_error": 0.1},
    "entropy": {"command": crowdveil.entropy, "epsilon": 9, "form": "visits", "max_steps": 3},
    "correlate": {"command": crowdveil.correlate, "epsilon": 9, "split": "mode=a,b"},
}


@pytest.mark.slow
@pytest.mark.parametrize("dirty", ["a target ", "site0002-dev0000", "7.0"])
@pytest.mark.parametrize("command", COMMANDS)
def test_one_dirty_id_changes_nothing_for_the_others(command, dirty):
    """It changes how ids are held, and the prior's rows lie in the same table."""
    others, options = (
        townsfolk(45, range(-96, 48, 2)),
        {"area": town(every="2h")} | COMMANDS[command],
    )
    others += [
        fix(f"site{site:04}-dev{device:04}", 3, 1) for site in (0, 1, 3) for device in range(9)
    ]
    own = [row | {"person": dirty} for row in homebody()]
    pair = [
        table([row | {"mode": "ab"[len(row["person"]) % 2]} for row in rows])
        for rows in (own + others, others)
    ]
    if command == "append":
        options["append"] = crowdveil.release(pair[1], town(end="2024-05-14"), epsilon=9)
    elif "mechanism" in options:
        options["command"] = lambda rows, *area, **terms: crowdveil.release(
            rows, *area, prior=rows, **terms
        )
    assert check_without_page(*pair, **options)


@pytest.mark.parametrize(
    ("mechanism", "unit"),
    [("pamdrm-agg", "person"), ("pamdrm-agg", "person-day"), ("pamdrm-user", "person-day")],
)
@pytest.mark.parametrize("whole_person", [False, True])
def test_least_leakage(mechanism, unit, whole_person):
    hours = range(-120, 48)
    others = townsfolk(60, hours)
    own = [fix("a target", hour + 0.5, hour % 6) for hour in range(48)]
    kept = own[24:] if unit == "person-day" and not whole_person else []
    options = {"mechanism": mechanism, "prior_is_public": True, "rmse": 1, "unit": unit}
    changes = check_neighbours(
        own + others,
        kept + others,
        town(),
        whole_person=whole_person,
        prior=table(others),
        **options,
    )
    assert changes[0][2] > 0


def no_cap(patch):
    capped = Contributions.capped

    def only_in_name(rows, cap):
        return replace(capped(rows, cap), _rows=capped(rows, 10**4)._rows)

    patch.setattr(Contributions, "capped", only_in_name)


def unbounded_habits(patch):
    fitted = Contributions._fitted

    def only_in_name(rows, norms, room, *rest):
        return fitted(rows, norms, f"({room} * 1e6)", *rest)

    patch.setattr(Contributions, "_fitted", only_in_name)


def after_measuring(change):
    def breakage(patch):
        measure = Session.measure

        def broken(session, name, summed, share, **more):
            made = change(measure(session, name, summed, share, **more), summed.exact)
            session.measurements[name] = made
            return made

        patch.setattr(Session, "measure", broken)

    return breakage


@after_measuring
def skipped_zeros(made, exact):
    return replace(made, noisy=made.noisy * (exact > 0)) if made.name == "counts" else made


@after_measuring
def cap_from_the_data(made, exact):
    return replace(made, noisy=1000 * exact**3) if made.name == "sizes" else made


def too_little_noise(patch):
    priced = Price.of

    def too_much(*terms):
        price, more = priced(*terms), Fraction(21, 20)
        return replace(price, of_unit=price.of_unit * more, of_person=price.of_person * more)

    patch.setattr(Price, "of", too_much)


@pytest.mark.parametrize(
    ("breakage", "leak"),
    [
        (no_cap, "beyond its sensitivity"),
        (unbounded_habits, "habits moved beyond"),
        (skipped_zeros, "files differ"),
        (too_little_noise, "too little noise"),
        (cap_from_the_data, "differ"),
    ],
)
def test_broken_mechanisms_are_caught(breakage, leak, monkeypatch):
    others = townsfolk(100)
    arguments, options = (homebody() + others, others, town()), {"epsilon": 1, "max_steps": 30}
    check_without_page(*arguments, **options, allow_empty=True)
    breakage(monkeypatch)
    with pytest.raises(LeakError, match=leak):
        check_without_page(*arguments, **options, allow_empty=True)
