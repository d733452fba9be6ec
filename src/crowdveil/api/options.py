"""The keyword arguments that several functions share."""

from crowdveil.pages.look import Look, Looks
from crowdveil.read.options import Reading


class ReadingAndLooks(Reading, Looks):
    """Of a function that reads traces and writes a page."""


def apart(options: ReadingAndLooks) -> tuple[Reading, Look]:
    reading = options.copy()
    return reading, Look.taken_from(reading)
