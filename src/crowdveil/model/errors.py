"""Every error that crowdveil raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager

from crowdveil.model.printable import heading, printable


class CrowdveilError(Exception):
    """The base of crowdveil's errors. The message names the cause and the remedy."""

    def __str__(self) -> str:
        return printable(super().__str__())


class InputError(CrowdveilError, ValueError):
    """Bad input or options. The command line exits with status 2."""


class TooFew(InputError):
    """The noisy number of units cannot be told from none, so nothing was published."""


class BudgetError(CrowdveilError):
    """A ledger has too little left, and nothing was spent. The command line exits with status 3."""


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Heads every refusal and log record of the block with the input that it concerns, if named."""
    token = heading.set(f"{subject}: " if subject else "")
    try:
        yield
    except InputError as error:
        error.args = (heading.get() + str(error),)
        raise
    finally:
        heading.reset(token)
