"""The criteria by name, and their options."""

from dataclasses import dataclass
from typing import Literal, Self

from grl_ppl.decisions import measures
from grl_ppl.errors import InputError, listing
from grl_ppl.options import between, one_of, whole_number

type CriterionName = Literal["mean", "percentile", "minmax", "k_of_n", "cvar"]

TAIL = 0.05
LEAST_TAIL = 1e-6
MOST_N = 10**6
_DEFAULTS: dict[str, dict[str, float]] = {
    "mean": {},
    "percentile": {"tail": TAIL},
    "minmax": {"scenarios": 100},
    "k_of_n": {"k": 1, "n": 10},
    "cvar": {"tail": TAIL},
}


@dataclass(frozen=True)
class Criterion:
    """What a plan is best at."""

    name: str
    options: dict[str, float]

    @classmethod
    def of(cls, name: str, **given: float | None) -> Self:
        """An option that is None takes its default."""
        options = dict(_DEFAULTS[one_of("criterion", name, _DEFAULTS)])
        for option, value in given.items():
            if value is None:
                continue
            if option not in options:
                owners = [each for each, known in _DEFAULTS.items() if option in known]
                raise InputError(
                    f"{option} does nothing for the criterion {name}. Leave it out, or use one "
                    f"of: {listing(owners)}."
                )
            options[option] = _tail(value) if option == "tail" else whole_number(option, value, 1)
        if name == "k_of_n" and not options["k"] <= options["n"] <= MOST_N:
            raise InputError(
                f"k is {options['k']} and n is {options['n']}. Give k ≤ n ≤ {MOST_N:,}."
            )
        return cls(name, options)

    @property
    def measure(self) -> measures.Measure | None:
        """None for `minmax`, which is no measure of the return."""
        match self.name:
            case "percentile":
                return measures.percentile(self.tail)
            case "cvar":
                return measures.cvar(self.tail)
            case "k_of_n":
                return measures.k_of_n(int(self.options["k"]), int(self.options["n"]))
        return measures.MEAN if self.name == "mean" else None

    @property
    def tail(self) -> float:
        """The quantile that is shown beside the mean."""
        return self.options.get("tail", TAIL)

    @property
    def least_draws(self) -> int:
        """To choose on: a draw for each scenario, or about two in the tail."""
        if self.name == "k_of_n":
            return round(2 * self.options["n"] / self.options["k"])
        if "tail" in self.options:
            return round(2 / self.tail)
        return int(self.options.get("scenarios", 1))


def _tail(value: object) -> float:
    try:
        return between("tail", value, LEAST_TAIL, 0.5)
    except InputError as error:
        hint = "for a value that holds with 99% probability, that is 0.01"
        raise InputError(f"{error} It is the share of bad outcomes: {hint}.") from None
