"""How privacy losses are written."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction


def figure_above(loss: float) -> str:
    """Three significant digits, rounded up, so that a loss is never understated."""
    return _figure(loss, ROUND_CEILING)


def figure_below(allowance: float) -> str:
    """The same rounded down, so that what is said to be left really is."""
    return _figure(allowance, ROUND_FLOOR)


def _figure(number: float, rounding: str) -> str:
    rounded = Context(prec=3, rounding=rounding).create_decimal(Decimal(repr(number)))
    return f"{rounded.normalize():,f}"


def as_typed(number: float) -> Fraction:
    """The decimal that a float stands for: exactly a tenth for 0.1."""
    return Fraction(repr(float(number)))


def float_above(value: Fraction) -> float:
    """Stated losses are rounded up, never down."""
    nearest = float(value)
    return nearest if nearest >= value else math.nextafter(nearest, math.inf)
