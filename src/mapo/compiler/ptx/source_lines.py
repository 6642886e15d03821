"""Following `.file` and `.loc` directives back to the user's source."""

import codecs
import os
import re
from collections.abc import Mapping

from mapo.compiler.ptx.literals import MalformedError
from mapo.compiler.ptx.module import Position
from mapo.errors import Location

_FILE = re.compile(r'\.file\s+(\d{1,9})\s+"((?:[^"\\]|\\[0-3][0-7]{2}|\\["\\bfnrt])*)"')
_PLACE = r"\s+(\d{1,9})\s+(\d{1,9})\s+(\d{1,9})"
_LOC = re.compile(rf"\.loc{_PLACE}(?:.*inlined_at{_PLACE})?")


class SourceLines:
    """Where the instructions that follow the latest `.loc` come from."""

    def __init__(self, renamed: Mapping[str, str]) -> None:
        self._renamed = renamed
        self._files: dict[str, str] = {}
        self._chains: dict[tuple[str, ...], tuple[Position, ...]] = {}
        self.chain: tuple[Position, ...] = ()
        self.location: Location | None = None

    def add_file(self, directive: str) -> None:
        if not (match := _FILE.match(directive)):
            raise MalformedError(".file needs a number and a name")
        path = os.fsdecode(codecs.escape_decode(os.fsencode(match[2]))[0])
        self._files[match[1]] = self._renamed.get(path, path)

    def move_to(self, directive: str) -> None:
        if not (match := _LOC.match(directive)):
            raise MalformedError(".loc needs a file, a line and a column")
        place, caller = match.groups()[:3], match.groups()[3:]
        # `inlined_at` names only the nearest call; the latest `.loc` of that call gave the rest.
        calls = (self._chains.get(caller) or (self._position(caller),)) if caller[0] else ()
        self._chains[place] = chain = (self._position(place), *calls)
        known = tuple(position for position in chain if position.line)
        if known:  # line 0 marks code that the compiler made or merged: it stays with the line before
            self.chain, self.location = known, Location(known[-1].path, known[-1].line)

    def _position(self, place: tuple[str, ...]) -> Position:
        if place[0] not in self._files:
            raise MalformedError(f"no .file has the number {place[0]}")
        return Position(self._files[place[0]], int(place[1]), int(place[2]))
