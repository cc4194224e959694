"""A YAML or JSON text as plain data, with the line of each key.

Only the parser's events are used. Nothing is constructed from a tag, and scalars stay text, so that
a state `007` or `no` keeps its name, as YAML 1.2 has it and 1.1 does not.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from grl_ppl.model.inputs import Place, PlacedError

MOST_DEPTH = 12
MOST_REPEATED = 2_000_000
"""Of the values that aliases stand for, since a few lines of them can stand for billions."""
_NULLS = "", "~", "null", "Null", "NULL"
_SURROGATES = re.compile(r"(?<!\\)\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")
"""How JSON escapes a character such as an emoji. libyaml does not join the two halves."""


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class Document:
    """One text. `line` also works after `read` has failed."""

    def __init__(self, text: str) -> None:
        text = _SURROGATES.sub(lambda pair: json.loads(f'"{pair[0]}"'), text)
        self._events: Iterator[Any] = yaml.parse(text, yaml.CBaseLoader)
        self._lines: dict[Place, int] = {(): 1}
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = self._repeated = 0
        self._null_names: set[str] = set()

    def line(self, place: Place) -> int:
        """The line of `place`, or of the nearest key above it that the file has."""
        return self._lines[place] if place in self._lines else self.line(place[:-1])

    def read(self) -> Any:
        """None for an empty text. Raises `PlacedError` or `yaml.YAMLError`."""
        content = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (part := self._value(event, ())) is not None:
                if content is not None:
                    self._lines[()] = _line(event)
                    raise PlacedError((), "a second document starts here. Remove the `---`.")
                content = part
        return content

    def _value(self, event: Any, place: Place) -> Any:
        before, self._values = self._values, self._values + 1
        if len(place) > MOST_DEPTH:
            raise PlacedError(place[:1], f"this nests over {MOST_DEPTH} deep. Check the brackets.")
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event.anchor, place)
        if event.tag and event.tag.rpartition(":")[2] not in ("!", "str", "int", "float"):
            raise PlacedError(place, f"the tag {event.tag} has no meaning here. Remove it.")
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            # In a list of names `null` is a name, and it then stays one where a state is wanted.
            is_item = bool(place) and isinstance(place[-1], int)
            is_null = not event.style and event.value in _NULLS
            if event.value in _NULLS and place[:1] == ("states",):
                self._null_names.add(event.value)
            is_state = place in (("start",), ("terminal",)) and event.value in self._null_names
            value = None if is_null and not (is_item or is_state) else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._item(item, (*place, i)) for i, item in enumerate(self._inside())]
        else:
            value = self._mapping(place, flow=event.flow_style)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _inside(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _item(self, event: Any, place: Place) -> Any:
        self._lines[place] = _line(event)
        return self._value(event, place)

    def _alias(self, anchor: Any, place: Place) -> Any:
        if anchor not in self._anchors:
            raise PlacedError(place, f"no &{anchor} comes before this alias. Define it first.")
        value, size = self._anchors[anchor]
        self._values, self._repeated = self._values + size, self._repeated + size
        if self._repeated > MOST_REPEATED:
            message = f"this repeats too much: aliases may stand for {MOST_REPEATED:,} values."
            raise PlacedError(place, message)
        return value

    def _mapping(self, place: Place, *, flow: bool) -> dict[str, Any]:
        content: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key in self._inside():
            if not isinstance(key, yaml.ScalarEvent):
                raise PlacedError(place, "a key here is not a plain name. Put it in quotes.")
            here = (*place, key.value)
            first, self._lines[here] = self._lines.get(here), _line(key)
            value = self._value(next(self._events), here)
            if flow and value is None and key.value.isdigit():
                raise PlacedError(here, "this has no value. Write decimals with a point: 0.5.")
            if key.value in content:
                raise PlacedError(here, f"this key is already on line {first}. Keep one of them.")
            parts = value if isinstance(value, list) else [value]
            if key.value == "<<" and not key.style and all(isinstance(p, dict) for p in parts):
                merged = {k: v for part in reversed(parts) for k, v in part.items()} | merged
            else:
                content[key.value] = value
        return merged | content
