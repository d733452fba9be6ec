"""Text from files must not steer a terminal, so all that crowdveil says passes through here."""

import logging
import re
from contextvars import ContextVar
from typing import Any

# C0 and C1 controls, line separators, what reorders text, and bytes of a name that are not UTF-8.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PASSWORD = re.compile(
    r"(://?[^\s:/]*:)\S*(?=@)"  # A Path keeps only one of the slashes.
    r"|([?&]\w*(?:password|secret|token)\w*=|\b(?i:password|pwd) ?= ?)(?:'[^']*'|[^\s&]*)"
)
heading = ContextVar("heading", default="")  # of every log record, as set by `errors.about`


def printable(text: str) -> str:
    """On one line, with each control character spelled out as in Python's source."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], without_passwords(text))


def without_passwords(text: str) -> str:
    """Those in any URL or connection string."""
    return _PASSWORD.sub(r"\1\2***", text)


def escape_log_records() -> None:
    """A filter on the `crowdveil` logger would not see the records of the loggers under it."""
    make_record = logging.getLogRecordFactory()

    def make_printable_record(*arguments: Any, **keywords: Any) -> logging.LogRecord:
        record = make_record(*arguments, **keywords)
        if str(record.name).partition(".")[0] == "crowdveil":
            record.msg, record.args = printable(heading.get() + record.getMessage()), ()
        return record

    logging.setLogRecordFactory(make_printable_record)
