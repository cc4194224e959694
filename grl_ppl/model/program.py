"""The generative model.

    θ ~ P̄(θ)        π ~ P̄(π)        factor P(π | θ)        transitions ~ θ

Integrating π out leaves the tilt w(θ), so the posterior after counts N is ∝ Dir(θ; α + N) · w(θ).
`knowledge` adds the unknown rewards ρ, on which the tilt then depends too, and its other factors.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import jax
import numpy as np
import numpyro

from grl_ppl.arrays import STATIC, Array, broadcasting, detached, generator
from grl_ppl.mdp.batches import warm_started
from grl_ppl.model.counts import CountsLike, as_counts
from grl_ppl.model.factors.boltzmann import TEST_POINTS, Boltzmann
from grl_ppl.model.factors.opinions import PerState
from grl_ppl.model.knowledge import CLEAR
from grl_ppl.model.priors.chart import RowChart
from grl_ppl.model.priors.distribution import DirichletMixture
from grl_ppl.model.priors.mixture import Mixture
from grl_ppl.model.priors.policies import policy_prior
from grl_ppl.model.problem import Problem, remembered
from grl_ppl.model.sites import Knowledge
from grl_ppl.parallel import outside_any_trace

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
    knowledge: Knowledge | None
    judged: bool = field(metadata=STATIC)
    """False where the tilt is constant, so that it need not be solved for."""

    @classmethod
    def of(
        cls, problem: Problem, counts: Array, coupling: Coupling | None, knowledge: Knowledge | None
    ) -> Self:
        """`counts` is (D,)."""
        near = problem.prior + counts
        if knowledge and knowledge.ambiguous is not None:
            within = knowledge.sets * near
            near = near + knowledge.ambiguous @ (within / within.sum(1, keepdims=True))
        chart = RowChart.of(problem.rows, near)
        prior = DirichletMixture(Mixture.single(problem.rows, problem.prior), chart)
        return cls(prior, policy_prior(problem), coupling, counts, knowledge, problem.values_tilt)

    def __call__(self, *, integrate_pi: bool = False) -> Array:
        """Run the model and return θ. `integrate_pi` applies where the tilt has a closed form."""
        theta, coupling = numpyro.sample("theta", self.theta_prior), self.coupling
        if self.knowledge:
            mdp = self.knowledge(coupling.mdp if coupling else None, theta)
            coupling = replace(coupling, mdp=mdp) if coupling and mdp else None
        if coupling is not None and not (integrate_pi and isinstance(coupling, PerState)):
            pi = numpyro.sample("pi", self.pi_prior)
            numpyro.factor("coupling", coupling.log_conditional(theta, pi))
        elif isinstance(coupling, PerState) and self.judged:
            numpyro.factor("tilt", coupling.log_tilt(theta))
        numpyro.factor("transitions", (self.counts * jax.numpy.log(theta)).sum())
        return theta


@remembered
def _couplings(_: Problem) -> dict[bytes, Coupling | None]:
    """The last one made. NumPyro runs a model several times with the same arguments."""
    return {}


@broadcasting
def model(problem: Problem, counts: CountsLike = None) -> Array:
    """A plain NumPyro model with the sites `theta` (parameter,) and `pi` (state, action).

    Unknown rewards are recorded as `reward`, and an inferred scale of choices as `scale`.
    Pass it to any NumPyro sampler, or call it inside a model of your own: it returns θ. It follows
    the caller's precision, so enable float64 first. `Predictive` ignores the coupling and the log;
    for prior draws use `sample` with no counts.
    """
    seen: Array
    by_edge: Array
    ambiguous: Array
    if isinstance(counts, jax.core.Tracer):
        mdp, near, log, ambiguous = problem.mdp, problem.prior, as_counts(problem, None), None
        by_edge = counts[detached((mdp.state, mdp.action, mdp.next_state))]
        if problem.ambiguity:
            sets, set_of_edge = problem.ambiguity
            edges_in = set_of_edge == np.arange(len(sets))[:, None]
            ambiguous = edges_in / sets.sum(1, keepdims=True) @ by_edge
            by_edge = by_edge * (set_of_edge == CLEAR)
        seen = jax.numpy.zeros(len(near) + 1).at[mdp.parameter.copy()].add(by_edge)[:-1]
    else:
        log = as_counts(problem, counts)
        seen, ambiguous = log.by_parameter, log.ambiguous
        near = problem.prior + seen
    known, key = _couplings(problem), np.asarray(near).tobytes()
    if key not in known:
        known.clear()
        known[key] = outside_any_trace(lambda: coupling_near(problem, near))
    knowledge = outside_any_trace(lambda: Knowledge.of(log, ambiguous))
    return detached(Model.of(problem, seen, known[key], knowledge))()
