"""Progress bars on standard error, shown only on a terminal."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress, TimeElapsedColumn

from crowdveil.model.printable import printable

_Item = TypeVar("_Item")


@contextmanager
def working(task: str, fraction_done: Callable[[], float | None] = lambda: None) -> Iterator[None]:
    """Shows a bar while the block runs. It pulses while `fraction_done` gives None."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield
        return
    finished = threading.Event()
    columns = (*Progress.get_default_columns()[:3], TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        bar = display.add_task(escape(printable(task)), total=None)

        def follow() -> None:
            while not finished.wait(0.2):
                if (fraction := fraction_done()) is not None:
                    display.update(bar, total=1, completed=fraction)

        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield
        finally:
            finished.set()
            follower.join()


def tracked(task: str, items: Sequence[_Item]) -> Iterable[_Item]:
    done = 0
    with working(task, lambda: done / max(len(items), 1)):
        for item in items:
            yield item
            done += 1
