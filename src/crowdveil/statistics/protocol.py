"""What the kernel's `Run` is given to make a release."""

from typing import Protocol

from crowdveil.kernel import Price, Session
from crowdveil.model.publication import Measured


class Statistic(Protocol):
    """Built from public inputs alone, before the traces are read."""

    @property
    def price(self) -> Price: ...

    def measure(self, session: Session) -> Measured: ...
