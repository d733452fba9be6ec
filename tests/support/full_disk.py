"""Releases onto a small disk with ever more room, and prints what each attempt left there."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from builders import table, town, townsfolk

import crowdveil
from crowdveil.ledger.book import Ledger
from crowdveil.releases import result as released


def state(place):
    with closing(sqlite3.connect(place / "ledger")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    finished = [charge.finished for charge in Ledger(place / "ledger").charges()]
    return finished, [path.name for path in place.glob("*out*")]


def attempt(place, room):
    terms = {"epsilon": 1, "delta": 0, "ledger": place / "ledger", "output": place / "out"}
    terms["allow_empty"] = True
    place.mkdir()
    crowdveil.budget_init(place / "ledger", epsilon=1, delta=0)
    (place / "filler").write_bytes(bytes(shutil.disk_usage(place).free - room))
    try:
        crowdveil.release(table(townsfolk(9)), town(), **terms)
        message = None
    except crowdveil.CrowdveilError as error:
        message = str(error)
    when_full = state(place)
    (place / "filler").unlink()
    crowdveil.release(table(townsfolk(9)), town(), **terms)
    with_room = state(place)
    shutil.rmtree(place)
    return message, when_full, with_room


if __name__ == "__main__":
    released.render_counts = lambda *_: {"report.html": "page"}  # It takes time and room.
    rooms = [0, *(2**power for power in range(12, 20))]
    print(json.dumps([attempt(Path(sys.argv[1], "place"), room) for room in rooms]))
