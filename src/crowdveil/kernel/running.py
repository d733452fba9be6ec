"""How every command that publishes goes: check, charge, measure, store."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction

from crowdveil.engine.doubts import held_back
from crowdveil.kernel.accounting import Price, epsilon_of_rho
from crowdveil.kernel.locating import Source
from crowdveil.kernel.noise import noise_source
from crowdveil.kernel.session import Session
from crowdveil.ledger.account import Account, Request
from crowdveil.ledger.drawn import Drawn
from crowdveil.model.errors import InputError, TooFew
from crowdveil.model.period import Period
from crowdveil.model.unit import Unit


class Run(ExitStack):
    """Making one refuses whatever can be refused before the traces are read, and costs nothing.

    `period` has the days that a ledger charges. The sources stay open until the run is closed.
    """

    def __init__(
        self, request: Request, price: Price, period: Period | None, sources: Sequence[Source]
    ) -> None:
        super().__init__()
        if any(source.options.trips != (price.unit is Unit.TRIP) for source in sources):
            raise ValueError("The rows must be read for the unit that is stated.")
        if request.ledger is not None:  # It is charged ρ, which a pure branch would pass.
            price = replace(price, pure=None)
        self._request, self._price, self._noise = request, price, noise_source(request.sampler)
        self._sources = [self.enter_context(source) for source in sources]
        for source in sources:
            source.unit = price.unit
        known = price.private and price.of_person is not None
        traces = [source.traces for source in sources]
        guarantee = price.guarantee if known else None
        self.account = Account(request, guarantee, period, traces, epsilon_of_rho)

    def draw(self, measure: Callable[[Session], Drawn]) -> Drawn:
        """The stored result, or a new one. Only what comes back may be used.

        The charge is made when the first noise is due, so traces that cannot be read cost nothing.
        From then on a refusal is a result like any other: it is paid for before it is told.
        """
        account, request = self.account, self._request
        if account.stored is not None:
            return account.stored
        with held_back() as hold:

            def charge() -> Fraction:
                hold()  # A curator who saw how a draw went could interrupt it, and draw again.
                return account.charge()

            session = Session(self._price, self._sources, self._noise, request.allow_empty, charge)
            try:
                drawn = measure(session)
            except InputError as refusal:
                if not account.is_charged:
                    raise
                of_person = session.spent_of_person / (self._price.of_person or 1)
                if first := account.withhold((1 - session.left) * session.granted, of_person):
                    return first
                raise self._explained(refusal, 1 - session.left) from None
            simulated = bool(self._sources) and all(s.fixes.simulated for s in self._sources)
            return account.finish(replace(drawn, facts=drawn.facts | {"simulated": simulated}))

    def _explained(self, refusal: InputError, share: Fraction) -> InputError:
        text = str(refusal)
        if isinstance(refusal, TooFew):
            smallest = min(
                self._sources, key=lambda each: each.latest.people() if each.latest else 0
            )
            text = (
                "Nothing was published: the noisy number of units cannot be told from none. "
                f"{smallest.why_too_few()} --allow-empty publishes all the same."
            )
        spent = f" This spent {float(share):.1%} of the run's budget." * self._price.private
        return type(refusal)(text + spent)
