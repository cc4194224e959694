"""The generative model.

    θ ~ P̄(θ)        π ~ P̄(π)        factor P(π | θ)        transitions ~ θ

Integrating π out leaves the tilt w(θ), so the posterior after counts N is ∝ Dir(θ; α + N) · w(θ).
"""

from dataclasses import dataclass, replace
from typing import Self

import jax
import numpy as np
import numpyro

from grl_ppl.arrays import Array, detached, generator
from grl_ppl.beliefs.chart import RowChart
from grl_ppl.beliefs.distribution import DirichletMixture
from grl_ppl.beliefs.mixture import Mixture
from grl_ppl.generative.boltzmann import TEST_POINTS, Boltzmann
from grl_ppl.generative.per_state import PerState
from grl_ppl.generative.policies import policy_prior
from grl_ppl.mdp.batches import warm_started
from grl_ppl.parallel import outside_any_trace
from grl_ppl.problem.counts import CountsLike, as_counts
from grl_ppl.problem.problem import Problem, remembered

type Coupling = PerState | Boltzmann


def coupling_near(problem: Problem, alpha: Array) -> Coupling | None:
    """The problem's coupling, prepared for θ near Dir(α). None if there is nothing to decide."""
    if not problem.has_decisions:
        return None
    coupling: Coupling
    if problem.coupling == "per_state" or problem.available.sum(1).max() < 2:
        coupling = PerState.of(problem)
    else:
        logs = Mixture.single(problem.rows, alpha).log_draws(generator(0, "Z"), TEST_POINTS)
        coupling = Boltzmann.of(problem, problem.coupling, np.exp(logs))
    return replace(coupling, mdp=warm_started(problem.mdp, problem.rows.normalise(alpha)))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Model:
    """A NumPyro model whose numbers are all arrays, so that one compilation serves any of them."""

    theta_prior: DirichletMixture
    pi_prior: DirichletMixture
    coupling: Coupling | None
    counts: Array
    """(D,) how often each outcome of each unknown row was seen."""

    @classmethod
    def of(cls, problem: Problem, counts: Array, coupling: Coupling | None) -> Self:
        """`counts` is (D,)."""
        chart = RowChart.of(problem.rows, problem.prior + counts)
        prior = DirichletMixture(Mixture.single(problem.rows, problem.prior), chart)
        return cls(prior, policy_prior(problem), coupling, counts)

    def __call__(self, *, integrate_pi: bool = False) -> Array:
        """Run the model and return θ. `integrate_pi` applies where the tilt has a closed form."""
        theta = numpyro.sample("theta", self.theta_prior)
        if integrate_pi and isinstance(self.coupling, PerState):
            numpyro.factor("tilt", self.coupling.log_tilt(theta))
        elif self.coupling is not None:
            pi = numpyro.sample("pi", self.pi_prior)
            numpyro.factor("coupling", self.coupling.log_conditional(theta, pi))
        numpyro.factor("transitions", (self.counts * jax.numpy.log(theta)).sum())
        return theta


@remembered
def _couplings(_: Problem) -> dict[bytes, Coupling | None]:
    """The last one made. NumPyro runs a model several times with the same arguments."""
    return {}


def model(problem: Problem, counts: CountsLike = None) -> Array:
    """A plain NumPyro model with the sites `theta` (parameter,) and `pi` (state, action).

    Pass it to any NumPyro sampler, or call it inside a model of your own: it returns θ. It follows
    the caller's precision, so enable float64 first. `Predictive` ignores the coupling; for prior
    draws use `sample` with no counts.
    """
    seen: Array
    if isinstance(counts, jax.core.Tracer):
        mdp, near = problem.mdp, problem.prior
        by_edge = counts[detached((mdp.state, mdp.action, mdp.next_state))]
        seen = jax.numpy.zeros(len(near) + 1).at[mdp.parameter.copy()].add(by_edge)[:-1]
    else:
        seen = as_counts(problem, counts).by_parameter
        near = problem.prior + seen
    known, key = _couplings(problem), np.asarray(near).tobytes()
    if key not in known:
        known.clear()
        known[key] = outside_any_trace(lambda: coupling_near(problem, near))
    return detached(Model.of(problem, seen, known[key]))()
