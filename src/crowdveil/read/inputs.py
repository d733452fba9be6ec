"""How each file or table was understood, and whether they make sense side by side."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from crowdveil.model.errors import InputError
from crowdveil.model.file_kinds import bare_name
from crowdveil.read.columns import ColumnMap
from crowdveil.read.files import NoTraces, own_folder
from crowdveil.read.options import FROM_PATH, ReadOptions

_log = logging.getLogger(__name__)

_MOST_DAMAGED = 0.1  # of files that are each one person's. More is a fault of the export.


@dataclass
class Input:
    """A file, a sheet or a table. The rows of text are known once it has been scanned."""

    name: str
    layout: str  # in words
    columns: ColumnMap
    is_text: bool
    rows: int = 0
    misshapen: int = 0  # rows that could not be split into values
    has_tables: bool = False  # --table and --sql apply to it.
    damage: InputError | None = None  # what stopped the reading of one person's file


@dataclass
class Inputs:
    options: ReadOptions
    read: list[Input] = field(default_factory=list)
    unread: list[InputError] = field(default_factory=list)

    @property
    def layouts(self) -> list[str]:
        return sorted({each.layout for each in self.read})

    @property
    def simulated(self) -> bool:
        return bool(self.read) and all(each.columns.simulated for each in self.read)

    @property
    def misshapen(self) -> Counter[str]:
        found: Counter[str] = Counter()
        for each in self.read:
            found[each.name] += each.misshapen
        return found

    @property
    def damage(self) -> list[InputError]:
        return [each.damage for each in self.read if each.damage]

    @property
    def by_path(self) -> bool:
        """Whether each file is one person's, who must not decide whether the run is refused."""
        return bool(self.read) and all(each.columns.person in FROM_PATH for each in self.read)

    @property
    def protects(self) -> str:
        """What identifies a unit. It is published, so no one input may decide even its spelling."""
        names = sorted({each.columns.protects(self.options) for each in self.read})
        if len(names) > 1:
            unit = "trip" if self.options.trips else "person"
            raise InputError(
                f"The inputs identify a {unit} in different ways: {' and '.join(map(repr, names))}."
                f" The guarantee covers one id. If these are the same, give them one name and "
                f"choose it with --columns {unit}=NAME, which ignores letter case and punctuation."
            )
        return names[0] if names else self.options.chosen.get("person", "")

    def review(self) -> None:
        """Once their layouts are known."""
        foreign = [error for error in self.unread if isinstance(error, NoTraces)]
        self.pass_over([error for error in self.unread if error not in foreign])
        if foreign and not self.read:
            raise foreign[0]
        for reason in foreign:
            _log.info("Not traces: %s", reason)
        picked = self.options.table is not None or self.options.sql is not None
        if picked and (other := next((e for e in self.read if not e.has_tables), None)):
            raise InputError(
                f"--table and --sql pick the rows of a database, which {other.name} is not. To "
                "keep some of its rows, give --where."
            )
        texts = [each.columns for each in self.read if each.is_text and not each.columns.is_track]
        if len({columns.time_is_utc for columns in texts}) > 1 and not self.options.times_in:
            raise InputError(
                "Only some of the files name their time column as UTC. Give them all the same "
                "header, or give their zone as --times-in."
            )
        self._review_paths(self.protects)

    def pass_over(self, damage: list[InputError]) -> None:
        if damage and not self.by_path:
            raise damage[0]
        sound = sum(each.damage is None for each in self.read)
        if damage and (not sound or len(damage) > max(1, _MOST_DAMAGED * sound)):
            raise damage[0]
        for error in damage:
            _log.warning("One person's file is left out, from where it cannot be read: %s", error)

    def _review_paths(self, protects: str) -> None:
        files = {Path(each.name) for each in self.read} if protects in FROM_PATH else set()
        folders = set(map(own_folder, files))
        if protects == "@folder" and len({folder.name for folder in folders}) < len(folders):
            _log.warning(
                "Folders with the same name count as one person. @folder is the folder that a file "
                "is directly in."
            )
        if protects != "@file" or self.options.trips:
            return
        if "person" not in self.options.columns and self.read[0].columns.is_track:
            if len(folders) > 1:
                raise InputError(
                    "The tracks lie in several folders. Say whether each folder or each file is "
                    "one person, with --columns person=@folder or person=@file."
                )
            _log.warning(
                "Each file counts as one person. If someone has several, the guarantee needs "
                "them in one folder for each person, and --columns person=@folder."
            )
        elif len(set(map(bare_name, files))) < len(files):
            _log.warning("Files with the same name in different folders count as one person.")
