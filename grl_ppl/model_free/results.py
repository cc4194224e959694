"""Posterior moments, as the model-free methods return them.

Each is a named tuple of arrays, which can be unpacked or passed through compiled code, and a
result, which prints and saves as a table.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from grl_ppl.arrays import ByWeight, Floats
from grl_ppl.report.data import Data
from grl_ppl.report.phrases import Section
from grl_ppl.report.result import Tabular


class _Moments(NamedTuple):
    mean: Floats
    variance: Floats


class Normal(Tabular, _Moments):
    """Marginal posteriors: a `mean` and a `variance` for each quantity asked about."""

    _stem = "normal"

    @property
    def sd(self) -> Floats:
        """The standard deviation."""
        return np.sqrt(self.variance)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each quantity, by the position of its state and of any action."""
        shape = np.shape(self.mean)
        names = ["state", "action"][: len(shape)]
        index = pd.MultiIndex.from_product(list(map(range, shape)), names=names) if shape else None
        return pd.DataFrame({"mean": np.ravel(self.mean), "sd": np.ravel(self.sd)}, index)

    def _heading(self) -> Section:
        return Section("Normal posterior", [])


class _Estimate(NamedTuple):
    mean: ByWeight
    covariance: ByWeight
    natural: ByWeight
    fisher: ByWeight


class Gradient(Tabular, _Estimate):
    """An estimate of the gradient of the expected return, over d parameters.

    Attributes:
        mean: (d,).
        covariance: (d, d). With skewed returns it is often too small; see docs/model_free.md.
        natural: (d,) the natural gradient, G⁻¹ · mean.
        fisher: (d, d) the Fisher information G.
    """

    _stem = "gradient"

    @property
    def table(self) -> pd.DataFrame:
        """By parameter: the gradient's `mean` and `sd`, and the `natural` gradient."""
        sd = np.sqrt(np.maximum(np.diagonal(self.covariance), 0))
        columns = {"mean": self.mean, "sd": sd, "natural": self.natural}
        return pd.DataFrame(columns).rename_axis("parameter")

    @property
    def details(self) -> Data:
        """The two matrices."""
        return {"covariance": self.covariance, "fisher": self.fisher}

    def _heading(self) -> Section:
        return Section("Gradient of the expected return", [])
