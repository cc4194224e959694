"""Whether chains can be trusted, by ArviZ's diagnostics, and what to do if they cannot."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from arviz_stats.base import array_stats

from grl_ppl.arrays import Floats
from grl_ppl.parallel import in_threads

MOST_R_HAT = 1.01
LEAST_ESS = 400
ATTEMPTS = 4


def diagnose(name: str, draws: Floats, **options: Any) -> Floats:
    """One of ArviZ's `ess`, `rhat` or `mcse` for each quantity of (chain, draw, n)."""

    def part(quantities: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(getattr(array_stats, name)(quantities, **options), dtype=float)

    by_quantity = np.moveaxis(draws, -1, 0)
    size = min(-(-len(by_quantity) // 2), 16) or 1
    parts = [np.array(by_quantity[i : i + size], float) for i in range(0, len(by_quantity), size)]
    return np.concatenate([np.zeros(0), *in_threads(part, parts)])


@dataclass(frozen=True)
class Health:
    """The worst diagnostics over all quantities. A NaN anywhere stays a NaN."""

    draws: int
    r_hat: float
    ess: float
    divergences: int
    other_faults: tuple[str, ...] = ()

    @classmethod
    def of(cls, draws: Floats, divergences: int) -> Self:
        """From (chain, draw, n). One chain is judged by its two halves."""
        if len(draws) == 1:
            draws = np.stack(np.split(draws[0, : draws.shape[1] // 2 * 2], 2))
        r_hat, ess = diagnose("rhat", draws).max(), diagnose("ess", draws).min()
        return cls(draws.shape[0] * draws.shape[1], float(r_hat), float(ess), int(divergences))

    @classmethod
    def independent(cls, draws: int) -> Self:
        """Of exact, independent draws, which have no chain to diagnose."""
        return cls(draws, 1.0, float(draws), 0)

    def to_dict(self) -> dict[str, Any]:
        """The diagnostics, and what is wrong with them."""
        figures = {name: each for name, each in asdict(self).items() if name != "other_faults"}
        return figures | {"faults": self.faults}

    @property
    def faults(self) -> list[str]:
        """What is wrong, in words; empty for healthy chains."""
        found = {
            f"R-hat is {self.r_hat:.3f}, not at most {MOST_R_HAT}": not self.r_hat <= MOST_R_HAT,
            f"ESS is {self.ess:.0f}, not at least {LEAST_ESS}": not self.ess >= LEAST_ESS,
            f"{self.divergences} of the draws diverged": self.divergences > 0,
        }
        return [fault for fault, present in found.items() if present] + [*self.other_faults]

    def shortfall(self, ess: float = LEAST_ESS) -> float:
        """How many times as long the chains should be, to be healthy with this ESS."""
        return max(ess / self.ess, 2) if self.faults or self.ess < ess else 1


class Effort(NamedTuple):
    """How hard a sampler tries."""

    length: int = 1
    """Chains are this many times as long, by more draws or by wider spacing."""
    caution: int = 0
    """NUTS takes shorter steps after each run that diverged."""


def until_healthy[T](
    run: Callable[[Effort], T], judge: Callable[[T], tuple[float, bool]], longest: int = 8
) -> T:
    """Run chains up to four times, until `judge` finds no shortfall and no divergence.

    Each run is two to four times as long as the last, and at most `longest` times the first.
    """
    effort = Effort()
    for _ in range(ATTEMPTS - 1):
        result = run(effort)
        shortfall, diverged = judge(result)
        growth = 1 if shortfall <= 1 else math.ceil(np.clip(np.nan_to_num(shortfall), 2, 4))
        harder = Effort(min(effort.length * growth, longest), effort.caution + diverged)
        if harder == effort:
            return result
        effort = harder
        del result  # These draws and the next may not fit in memory together.
    return run(effort)
