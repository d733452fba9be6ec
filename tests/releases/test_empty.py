"""Whether a release exists follows from a noisy number of units, with or without a ledger."""

import pyarrow.parquet as pq
import pytest
from builders import fix, table, town, town_options
from replay import check_without_page

import crowdveil
from crowdveil import BudgetError, InputError

pytestmark = pytest.mark.usefixtures("seeded")

ROWS = [fix(f"p{each}", 24 * day + 9, each % 6) for each in range(400) for day in range(4)]
LATE = [row for row in ROWS if row["time"].day < 15]
DAILY = {"epsilon": 1, "unit": "person-day"}
NEXT_DAY = {"end": "2024-05-16"}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([], "Check that the export finished"),
        ([fix("a", 1, 0)], "is 1, which is too few"),
        ([fix("a", 100, 0)], "Correct --start and --end"),
        ([fix("a", 1, 30)], "Correct --bbox"),
    ],
)
def test_nobody_and_one_person_are_refused_alike(rows, cause, run, tmp_path):
    pq.write_table(table([*rows, ROWS[0]]).slice(0, len(rows)), file := tmp_path / "in.parquet")
    command = ["release", file, *town_options(every="1d"), "--epsilon=1", "-o", tmp_path / "out"]
    refused = run(*command)
    assert (refused.status, refused.out) == (2, "")
    assert cause in refused.err
    assert "--allow-empty" in refused.err
    assert not (tmp_path / "out").exists()
    assert run(*command, "--allow-empty").status == 0


@pytest.mark.parametrize("area", [town(every="1d"), {"tz": "UTC"}], ids=["given", "chosen"])
@pytest.mark.parametrize("command", [crowdveil.release, crowdveil.entropy])
def test_the_refusal_depends_on_noise_alone(command, area):
    if command is crowdveil.entropy:
        area = town(every="1d")
    others = [fix("elsewhere", 100, 30)]
    changes = check_without_page(
        [fix("a", 1, 0), *others], others, area, command=command, epsilon=1
    )
    assert {measurement.name.split()[0] for measurement, *_ in changes} == {"units"}


@pytest.fixture
def nightly(tmp_path):
    crowdveil.budget_init(ledger := tmp_path / "ledger", **DAILY, tz="UTC")
    first = crowdveil.release(table(ROWS), town(every="1d"), ledger=ledger, name="first", **DAILY)

    def append(rows, **options):
        return crowdveil.release(
            table(rows), NEXT_DAY, append=first, ledger=ledger, name="next", **options
        )

    return ledger, append


def test_a_late_export_costs_its_check_and_the_same_command_then_works(nightly):
    ledger, append = nightly
    for _ in range(2):
        with pytest.raises(InputError, match="Nothing was published"):
            append(LATE)
    balance = crowdveil.budget_show(ledger)
    assert [charge["amount"] / balance.limit for charge in balance.charges[1:]] == pytest.approx(
        [0.03, 0.03 * 0.97]
    )
    made = append(ROWS)
    assert made.total(times="2024-05-15").count == pytest.approx(400, rel=0.2)
    noise, balance = made.manifest["noise"], crowdveil.budget_show(ledger)
    assert 1.02 < noise["counts/2"]["scale"] / noise["counts"]["scale"] < 1.06
    assert all(day["spent"] == balance.limit for day in balance.days)
    spent = sum(
        each["l2_sensitivity_squared"] / 2 / each["scale"] ** 2
        for name, each in noise.items()
        if name.endswith("/2")
    )
    assert spent <= balance.charges[-1]["amount"] * (1 + 1e-9)
    assert append(LATE).table == made.table


def test_below_four_fifths_the_day_is_over_budget(nightly):
    _, append = nightly
    for _ in range(8):  # 0.97⁸ is 0.78.
        with pytest.raises(InputError, match="Nothing was published"):
            append(LATE)
    with pytest.raises(BudgetError):
        append(ROWS)


def test_only_a_shortfall_that_checks_caused_is_made_do_with(tmp_path):
    crowdveil.budget_init(ledger := tmp_path / "ledger", epsilon=1)
    crowdveil.release(table(ROWS), town(), epsilon=0.1, ledger=ledger, allow_empty=True)
    with pytest.raises(BudgetError):
        crowdveil.release(table(ROWS), town(), epsilon=1, ledger=ledger)


def test_a_query_always_answers():
    answer = crowdveil.query(table(ROWS[:1]), town(), epsilon=1, relative_error=0.1)
    assert answer.low <= 1 <= answer.high
