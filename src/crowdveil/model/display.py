"""Results as a list of facts, which prints in a terminal and shows as a table in a notebook."""

from abc import ABC, abstractmethod
from html import escape

from crowdveil.model.printable import printable


class Facts(ABC):
    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _facts(self) -> dict[str, str]: ...

    def __repr__(self) -> str:
        facts = self._facts()
        width = max(map(len, facts))
        lines = (f"  {label:<{width}}  {value}" for label, value in facts.items())
        return "\n".join(map(printable, [self._title(), *lines]))

    def _repr_html_(self) -> str:
        left = 'style="text-align:left"'
        rows = "".join(
            f"<tr><th {left}>{escape(label)}</th><td {left}>{escape(value)}</td></tr>"
            for label, value in self._facts().items()
        )
        return f"<table><caption {left}>{escape(self._title())}</caption>{rows}</table>"


def degrees(box: tuple[float, float, float, float]) -> str:
    return ",".join(f"{edge:.4f}" for edge in box)
