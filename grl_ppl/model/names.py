"""Looking up the names in a problem file, with errors that say where they stand."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from grl_ppl.arrays import Bools, ByState, Floats, Ints
from grl_ppl.errors import unknown
from grl_ppl.model import schema
from grl_ppl.model.inputs import Place, PlacedError, concentrations, probabilities


class Names:
    """The states, the actions, the shared rows or one shared row's outcomes."""

    def __init__(self, kind: str, labels: Sequence[str]) -> None:
        self.kind = kind
        self.labels = tuple(labels)
        self._numbers = {label: i for i, label in enumerate(labels)}

    def number(self, place: Place, label: str) -> int:
        """The position of `label`, which stands at `place`."""
        if label not in self._numbers:
            raise PlacedError(place, unknown(self.kind, label, self.labels))
        return self._numbers[label]

    def positive(self, place: Place, weights: Mapping[str, float]) -> tuple[Ints, Floats]:
        """The positions and the values of the weights above 0."""
        at = np.array([self.number((*place, label), label) for label in weights], dtype=np.int64)
        values = np.array(list(weights.values()), dtype=float)
        if not values.any():
            raise PlacedError(place, f"no {self.kind} is possible. Give one a number above 0.")
        return at[values > 0], values[values > 0]

    def distribution(self, place: Place, weights: Mapping[str, float]) -> tuple[Ints, Floats]:
        """Like `positive`, for probabilities."""
        at, values = self.positive(place, weights)
        return at, probabilities(place, values)

    def dirichlet(self, place: Place, row: schema.Dirichlet) -> tuple[Ints, Floats]:
        """Like `positive`, for the concentrations of a row."""
        if row.mean is not None and row.precision is not None:
            at, mean = self.distribution((*place, "mean"), row.mean)
            return at, concentrations(place, mean * row.precision)
        at, alpha = self.positive((*place, "prior"), row.prior or {})
        return at, concentrations(place, alpha)

    def dense(self, at: Ints, values: Floats) -> Floats:
        """A value for every name, 0 where none is given."""
        return np.bincount(at, values, len(self.labels)).astype(float)


def pairs_in(
    place: Place,
    by_state: Mapping[str, Any],
    states: Names,
    actions: Names,
    terminal: ByState[Bools],
) -> Iterator[tuple[Place, Any, Any]]:
    """Walk a state, then an action if there are any: (place, (state, action), entry).

    A plain number under a state stands for all its actions.
    """
    for label, entry in by_state.items():
        here = (*place, label)
        state = states.number(here, label)
        if terminal[state] and entry:
            raise PlacedError(
                here,
                f"state {label!r} is terminal, so nothing happens in it. Remove this entry; "
                "a reward for arriving belongs on the transitions that lead here.",
            )
        if not actions.labels:
            yield here, (state, 0), entry
        elif not isinstance(entry, dict):
            yield here, (state, slice(None)), entry
        else:
            for name, inner in entry.items():
                yield (*here, name), (state, actions.number((*here, name), name)), inner


def named(labels: Any, values: Floats) -> dict[str, float]:
    """Zeros are left out: missing is 0 everywhere in a problem file."""
    return {label: value for label, value in zip(labels, values.tolist(), strict=True) if value}
