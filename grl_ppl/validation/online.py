"""An update that is written as an object, which takes observations as they come."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from grl_ppl.errors import InputError
from grl_ppl.validation.arguments import Arguments


@dataclass(frozen=True)
class Online:
    """An object with `.update(x)`, for use wherever a closed form is asked for.

    Args:
        start: the object before any data, which is copied. Or a function or class that makes it
            from the hyperparameters: the model's arguments that have no row for each observation.
        posterior: reads the claim from the object. By default it is the object's `posterior` or
            `distribution`, as an attribute or a method.
        method: the name of the updating method. It gets a row of each of the other arguments, in
            order. It may change the object or return a new one.
        batches: whether the method takes arrays of several rows instead.
    """

    start: Any
    posterior: Callable[[Any], Any] | None = None
    method: str = "update"
    batches: bool = False

    def claim(self, arguments: Arguments, cuts: Sequence[int] = ()) -> Any:
        """Feed it the observations, in batches that end at `cuts` if it takes batches."""
        if not arguments.columns:
            raise InputError("data: there is no array of observations to update on. Give one.")
        state = self._started(arguments)
        ends = sorted({0, *cuts, arguments.rows})
        lots = [slice(*pair) for pair in pairwise(ends)] if self.batches else range(arguments.rows)
        for lot in lots:
            rows = (deepcopy(arguments.column(key, lot)) for key in arguments.columns)
            returned = getattr(state, self.method)(*rows)
            state = returned if isinstance(returned, type(state)) else state
        return self.posterior(state) if self.posterior else _posterior_of(state)

    def _started(self, arguments: Arguments) -> Any:
        if hasattr(self.start, self.method) and not isinstance(self.start, type):
            return deepcopy(self.start)
        given = deepcopy(arguments.hyperparameters)
        return self.start(**given) if type(arguments.data) is dict else self.start(*given.values())


def _posterior_of(state: Any) -> Any:
    for name in "posterior", "distribution":
        if (found := getattr(state, name, None)) is not None:
            return found() if callable(found) and not hasattr(found, "sample") else found
    raise InputError(
        "closed_form: the object has no `posterior` or `distribution`. Say how to read it, with "
        "grl.Online(the_object, posterior=lambda it: {site: distribution})."
    )


def as_online(closed_form: Any) -> Online | None:
    """None for a plain function or a guide."""
    if isinstance(closed_form, Online):
        return closed_form
    is_object = isinstance(closed_form, type) or not callable(closed_form)
    updates = hasattr(closed_form, "update") and not isinstance(closed_form, dict)
    return Online(closed_form) if is_object and updates else None
