"""Gradients from whole paths: Monte Carlo, and the two models of Ghavamzadeh and Engel (2007).

The gradient is ∫ R u p over paths, with R a path's return and u its summed score. Each function
takes the scores (n, d) and the returns (n,). With `noise` None, the mean is that of the likeliest
σ. A few paths say little of σ or of the kernel's scale, and the likeliest often claim certainty. So
the covariance is then the expected square of the mean's error, over the posterior of both.
"""

import numpy as np
from scipy.linalg import block_diag

from grl_ppl.arrays import ByWeight, Floats
from grl_ppl.model_free.fisher import Fisher
from grl_ppl.model_free.quadrature import integrate
from grl_ppl.model_free.regression import NoisePosterior, Spectrum
from grl_ppl.model_free.results import Gradient


def _mean_square_error(
    spectrum: Spectrum, fit: NoisePosterior, b: Floats, b0: Floats, y: Floats, mean: Floats
) -> Floats:
    """E[(I - mean)(I - mean)ᵀ], for integrals I as in `integrate`, with m or j equal to 1."""
    b, y = spectrum.vectors.T @ b, spectrum.vectors.T @ y
    shifts = (1 / fit.variances) @ (b * y) - mean.ravel()
    weights = fit.scales.T * fit.probabilities
    within = [w.sum() * b0 - b.T * (w @ (1 / fit.variances)) @ b for w in weights]
    return np.asarray(block_diag(*within) + shifts.T * fit.probabilities @ shifts)


def covariance_of_mean(terms: Floats) -> Floats:
    """The sampling covariance (d, d) of the mean of independent rows (n, d); NaN for one row."""
    centred, count = terms - terms.mean(0), len(terms)
    return np.asarray(centred.T @ centred / (count * (count - 1) or np.nan))


def monte_carlo(
    scores: ByWeight[Floats], returns: Floats, fisher: Fisher, noise: float | None
) -> Gradient:
    """The average of R u, with that average's sampling covariance."""
    terms = returns[:, None] * fisher.whiten(scores)
    return fisher.gradient(terms.mean(0), covariance_of_mean(terms))


def model1(
    scores: ByWeight[Floats], returns: Floats, fisher: Fisher, noise: float | None
) -> Gradient:
    """A GP on each component of R u, with the kernel (1 + uᵀG⁻¹u')²."""
    white, y = fisher.whiten(scores), returns[:, None] * scores
    spectrum = Spectrum.of((1 + white @ white.T) ** 2)
    b, b0 = 1 + (white**2).sum(1, keepdims=True), np.array([[1.0 + fisher.rank]])
    fit = spectrum.noise_posterior(y)
    sigma = fit.likeliest if noise is None else noise
    mean, variance = integrate(spectrum, b, b0, returns[:, None] * white, sigma)
    estimate = fisher.gradient(mean[0], np.eye(y.shape[1]))
    if noise is not None:
        return estimate._replace(covariance=variance[0, 0] * np.eye(y.shape[1]))
    errors = _mean_square_error(spectrum, fit, b, b0, y, estimate.mean[None])
    return estimate._replace(covariance=errors)


def model2(
    scores: ByWeight[Floats], returns: Floats, fisher: Fisher, noise: float | None
) -> Gradient:
    """A GP on R, with the kernel uᵀG⁻¹u'. It has no constant, so R should be centred."""
    white, y, b0 = fisher.whiten(scores), returns[:, None], np.eye(scores.shape[1])
    spectrum = Spectrum.of(white @ white.T)
    fit = spectrum.noise_posterior(y)
    mean, covariance = integrate(spectrum, white, b0, y, fit.likeliest if noise is None else noise)
    if noise is None:
        covariance = _mean_square_error(spectrum, fit, white, b0, y, mean)
    return fisher.gradient(mean[:, 0], covariance)


METHODS = {"monte_carlo": monte_carlo, "model1": model1, "model2": model2}
