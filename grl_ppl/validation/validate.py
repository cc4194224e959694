"""Is a hand-derived update right? The identity check and the sampling check, with one verdict."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr
from arviz_base import from_dict

from grl_ppl.arrays import generator, in_float64
from grl_ppl.errors import InputError
from grl_ppl.options import whole_number
from grl_ppl.report.data import Data
from grl_ppl.report.phrases import Section
from grl_ppl.report.result import Captioned, Tabular
from grl_ppl.validation.claims import Claims, improper, matched
from grl_ppl.validation.identity import Identity, check_identity
from grl_ppl.validation.referee import Sampling, check_sampling
from grl_ppl.validation.subject import in_64_bits, trace_model
from grl_ppl.validation.verdict import Verdict, worst

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Validation(Tabular):
    """The result of `validate_update`. Print it for the verdict and the reasons."""

    _stem = "validation"

    identity: Identity
    sampling: Sampling | None = None
    """None where there was nothing to sample."""
    claims: Claims | None = None

    @property
    def verdict(self) -> Verdict:
        """`pass`, `fail` or `inconclusive`. A broken identity fails whatever the sampler did."""
        if self.sampling is None:
            return self.identity.verdict
        return worst(self.identity.verdict, self.sampling.verdict)

    @property
    def messages(self) -> list[str]:
        """What each check found."""
        return [check.message for check in (self.identity, self.sampling) if check]

    @property
    def table(self) -> pd.DataFrame:
        """Each comparison, worst first, with `z` in standard errors and whether it is `off`.

        Means and standard deviations come last; they are shown but not tested.
        """
        return self.sampling.table if self.sampling else pd.DataFrame()

    @property
    def details(self) -> Data:
        """The verdict, and the outcome of each check."""
        sampling = self.sampling and {
            "verdict": self.sampling.verdict,
            "message": self.sampling.message,
            "largest_z": self.table["z"].abs().max(),
            "limit": self.sampling.limit,
            "jumps": self.sampling.jumps,
            "health": self.sampling.health.to_dict(),
        }
        return {"verdict": self.verdict, "identity": asdict(self.identity), "sampling": sampling}

    @property
    def posterior(self) -> xr.DataTree:
        """The draws of NUTS, for ArviZ."""
        if self.sampling is None:
            return xr.DataTree()
        run = self.sampling.run
        return from_dict({"posterior": run.draws, "sample_stats": run.stats})

    def plot(self, most: int = 8) -> Figure:
        """The closed form over the draws of NUTS, for the `most` scalars that agree least."""
        from grl_ppl.validation.plot import plot_validation  # Matplotlib is slow to import.

        if self.sampling is None or self.claims is None:
            raise InputError(f"Nothing was sampled, so there is no plot. {self.identity.message}")
        return plot_validation(self.claims, self.sampling, whole_number("most", most, 1))

    def sections(self, *, in_full: bool = False) -> list[Section]:
        """The verdict and the reasons, and `in_full` the comparisons too."""
        return super().sections(in_full=True) if in_full else [self._heading()]

    def _heading(self) -> Section:
        return Section(f"verdict: {self.verdict}", self.messages)

    def _plots(self) -> Captioned:
        if self.sampling:
            yield "The closed form over the draws of NUTS, where they agree least.", self.plot()


@in_float64
def validate_update(
    model: Callable[[Any], Any],
    closed_form: Callable[[Any], Mapping[str, Any]],
    data: Any,
    seed: int = 0,
    *,
    log_evidence: Callable[[Any], float] | None = None,
    draws: int = 1000,
    labels: Mapping[str, Sequence[str]] | None = None,
) -> Validation:
    """Check that `closed_form(data)` is the posterior of `model(data)`.

    Args:
        model: a NumPyro model whose latent sites are continuous.
        closed_form: returns a NumPyro distribution for each latent site, by name. They are claimed
            to be the sites' independent posteriors.
        data: the one argument of both.
        seed: the same seed gives the same result.
        log_evidence: returns the claimed log probability of the data, to check that too.
        draws: in each of four chains, at first. They double up to three times.
        labels: names for the scalars of a site, for the table and the plot.
    """
    rng, data, draws = (
        generator(seed, "validate"),
        in_64_bits(data),
        whole_number("draws", draws, 100),
    )
    subject, box = trace_model(model, data)
    try:
        claimed = matched(subject, closed_form(data))
        fault = improper(claimed)
    except ValueError as error:
        if "distribution got invalid" not in (fault := str(error)):
            raise
    if fault:
        return Validation(Identity("fail", f"The closed form is not a distribution. {fault}"))
    claims = Claims.of(claimed, rng, labels or {})
    evidence = None if log_evidence is None else float(log_evidence(data))
    identity = check_identity(subject, box, claims, rng, evidence)
    return Validation(identity, check_sampling(subject, box, claims, rng, draws), claims)


def assert_valid_update(
    model: Callable[[Any], Any],
    closed_form: Callable[[Any], Mapping[str, Any]],
    data: Any,
    seed: int = 0,
    **options: Any,
) -> Validation:
    """`validate_update` for a test suite: raises AssertionError unless the verdict is `pass`."""
    __tracebackhide__ = True  # pytest then points at the caller.
    result = validate_update(model, closed_form, data, seed, **options)
    if result.verdict != "pass":
        off = result.table[result.table["off"]].head(10) if result.sampling else result.table
        raise AssertionError(f"{result}\n{off.to_string(index=False) if len(off) else ''}".strip())
    return result
