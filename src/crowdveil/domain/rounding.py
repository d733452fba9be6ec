"""How privacy losses are written."""

from decimal import ROUND_CEILING, Context, Decimal


def figure_above(loss: float) -> str:
    """Three significant digits, rounded up, so that a loss is never understated."""
    rounded = Context(prec=3, rounding=ROUND_CEILING).create_decimal(Decimal(repr(loss)))
    return f"{rounded.normalize():,f}"
