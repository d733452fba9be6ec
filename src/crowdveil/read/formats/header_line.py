"""A line of text that may be the header, split by one delimiter."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from crowdveil.read.options import FIELDS, NOT_COLUMNS
from crowdveil.read.usual_names import fields_named, is_position

_DATE = r"\d+[-/.]\d+[-/.]\d"  # as in the title `Account,ACME,Date,2024-05-13`


@dataclass(frozen=True)
class HeaderLine:
    number: int  # from 1
    delimiter: str
    names: list[str]
    chosen: Mapping[str, str]  # --columns

    @cached_property
    def named(self) -> set[str]:
        return fields_named(self.names, self.chosen)

    @cached_property
    def complete(self) -> bool:
        """It has the columns that were chosen by position, and its others name the rest."""
        names, needed, taken = [name.strip() for name in self.names], set(), set()
        for field in FIELDS:
            parts = [part.strip() for part in self.chosen.get(field, "").split("+")]
            if all(map(is_position, parts)):
                taken |= {int(part) - 1 for part in parts if part not in names}
            elif parts[0] not in NOT_COLUMNS:
                needed.add(field)
        others = [name for column, name in enumerate(names) if column not in taken]
        return needed <= fields_named(others, self.chosen) and all(
            column < len(names) and not re.match(_DATE, names[column]) for column in taken
        )

    @property
    def is_sure(self) -> bool:
        """A title is split by spaces, and may name as many fields as the header."""
        return self.complete and self.delimiter != " "

    def rank(self) -> tuple[int, bool]:
        return len(self.named), self.delimiter != " "
