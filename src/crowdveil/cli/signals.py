"""A signal ends the process with 128 plus its number, and leaves no scratch file behind."""

import _thread
import logging
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from crowdveil.model.output import discard_drafts

_SIGNALS = [each for each in signal.Signals if each.name in ("SIGHUP", "SIGINT", "SIGTERM")]
_SECONDS_TO_UNWIND = 4
_SHOW_CURSOR = b"\x1b[?25h"
_received: list[int] = []


def received() -> int:
    """The first signal that came, or 0."""
    return _received[0] if _received else 0


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """For the whole life of a process. The block gets a KeyboardInterrupt for any of the signals.

    Unwinding saves checkpoints and stops Spark, but nothing depends on it: native code may not
    return for minutes, and libraries swallow exceptions or turn them into others. So all scratch
    files lie under one folder, and a thread removes it and ends the process if the block does not.
    """
    process = _Process()
    try:
        try:
            process.listen()
            yield
        finally:
            process.running = False
            process.take_signals()  # back from a library, whose handler would stop the clean-up
    finally:
        process.clean_up()
        process.cleaned = True
        if received():
            process.leave()


def _end_children() -> None:
    """A Spark that is interrupted while it starts would otherwise run for ever."""
    import psutil

    children = psutil.Process().children(recursive=True)
    for child in children:
        with suppress(psutil.Error):
            child.terminate()
    psutil.wait_procs(children, timeout=2)


def _ignore(*_: object) -> None:
    pass


class _Process:
    def __init__(self) -> None:
        self.running, self.cleaned = False, False
        self._scratch: str | None = None
        self._raised = False
        # One that is ignored, as under nohup, stays so.
        self._heeded = [each for each in _SIGNALS if signal.getsignal(each) != signal.SIG_IGN]
        self._wakeups, self._waker = socket.socketpair()

    def take_signals(self) -> None:
        for number in self._heeded:
            signal.signal(number, self._handle)

    def listen(self) -> None:
        self.take_signals()
        self._waker.setblocking(False)
        signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        threading.Thread(target=self._watch, daemon=True).start()
        with suppress(OSError):  # Only a command that needs a scratch folder should fail on it.
            self._scratch = tempfile.tempdir = tempfile.mkdtemp(prefix="crowdveil-")
        self.running = True
        if received():
            raise KeyboardInterrupt

    def clean_up(self) -> None:
        if received():
            with suppress(Exception):  # Whatever the system refuses, the files must still go.
                _end_children()
        discard_drafts()
        if self._scratch:
            with suppress(OSError):  # Threads that still write there then find no folder.
                os.rename(self._scratch, f"{self._scratch}-ended")  # noqa: PTH104
            for folder in (f"{self._scratch}-ended", self._scratch):
                shutil.rmtree(folder, ignore_errors=True)

    def leave(self) -> NoReturn:
        """At once: shutting Python down waits for threads, and crashes while JAX compiles."""
        with suppress(OSError):
            if os.isatty(2):
                os.write(2, _SHOW_CURSOR)  # A progress bar hides it.
        os._exit(128 + received())

    def _handle(self, number: int, _: object) -> None:
        self._note(number)
        if self.cleaned:
            self.leave()
        unwinding = self._raised and sys.exception() is not None
        if self.running and not unwinding:
            self._raised = True
            raise KeyboardInterrupt

    def _note(self, number: int) -> None:
        _received.append(number)
        # What libraries report from here on is only the interruption, and with a traceback.
        sys.excepthook = sys.unraisablehook = threading.excepthook = _ignore
        logging.root.setLevel(logging.CRITICAL + 1)

    def _watch(self) -> None:
        while (number := self._wakeups.recv(1)[0]) not in self._heeded:
            pass
        self._note(number)
        deadline = time.monotonic() + _SECONDS_TO_UNWIND
        while time.monotonic() < deadline:
            time.sleep(0.1)
            _thread.interrupt_main(signal.Signals(number))  # in case it was swallowed
        self.clean_up()
        self.leave()
