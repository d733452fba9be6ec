"""Fixes the order of a3c's threads, which is the one thing that a seed leaves to chance."""

import threading
from collections import deque

from crowdveil.learn.training import Training


class Rota:
    """Stands in for the training's lock.

    A turn is to add a gradient and copy the parameters again. So the threads still compute side
    by side, and every other worker overtakes each of them once.
    """

    def __init__(self, workers):
        self._queue, self._changed = deque(range(workers)), threading.Condition()
        self._own = threading.local()

    def __enter__(self):
        with self._changed:
            assert self._changed.wait_for(lambda: self._queue[0] == self._own.number, timeout=300)

    def __exit__(self, *_):
        self._own.copying = not self._own.copying
        if self._own.copying:
            with self._changed:
                self._queue.rotate(-1)
                self._changed.notify_all()

    def impose(self, monkeypatch):
        work = Training._work

        def in_turn(training, number):
            training._lock, self._own.number, self._own.copying = self, number, False
            try:
                work(training, number)
            finally:
                with self._changed:
                    self._queue.remove(number)
                    self._changed.notify_all()

        monkeypatch.setattr(Training, "_work", in_turn)
