"""How privacy losses are written."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal


def figure_above(loss: float) -> str:
    """Three significant digits, rounded up, so that a loss is never understated."""
    return _figure(loss, ROUND_CEILING)


def figure_below(allowance: float) -> str:
    """The same rounded down, so that what is said to be left really is."""
    return _figure(allowance, ROUND_FLOOR)


def _figure(number: float, rounding: str) -> str:
    rounded = Context(prec=3, rounding=rounding).create_decimal(Decimal(repr(number)))
    return f"{rounded.normalize():,f}"
