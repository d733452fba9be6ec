"""Every error that crowdveil raises on purpose."""

from crowdveil.model.printable import printable


class CrowdveilError(Exception):
    """The base of crowdveil's errors. The message names the cause and the remedy."""

    def __str__(self) -> str:
        return printable(super().__str__())


class InputError(CrowdveilError, ValueError):
    """Bad input or options. The command line exits with status 2."""


class BudgetError(CrowdveilError):
    """A ledger has too little left, and nothing was spent. The command line exits with status 3."""
