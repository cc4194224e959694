"""Sections 5.1 to 5.4 of Pavlov's thesis rerun, and the constructions against MCMC.

Prints the tables of docs/thesis.md. Run: uv run python -m inference.thesis [table ...]
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import arviz as az
import jax
import numpy as np
from scipy.special import softmax

import grl_ppl as grl
from grl_ppl.arrays import generator
from grl_ppl.beliefs.fitting.basis import basis_functions
from grl_ppl.beliefs.fitting.constrained import Settings
from grl_ppl.beliefs.fitting.joint import construct_joint
from grl_ppl.beliefs.fitting.marginal import SLACK, fit_mixture, marginal_targets, weigh
from grl_ppl.beliefs.fitting.points import Grid
from grl_ppl.beliefs.fitting.reach import samples_needed
from grl_ppl.checks.expert import weigh_expert
from grl_ppl.checks.fit import ESS_TO_GRADE, Reference
from grl_ppl.model.counts import as_counts
from grl_ppl.model.priors.mixture import Mixture
from grl_ppl.sampling.exact import draw_until_healthy
from inference.fit_quality import chain_with_right_expert
from inference.tables import Table, estimate, print_tables
from inference.thesis_learning import learning
from inference.two_state import distances

THESIS = Settings()
CONSISTENT, LESS_CONSISTENT, INCONSISTENT = EXPERTS = [
    grl.load_problem(f"two_state{kind}") for kind in ("", "_less_consistent", "_inconsistent")
]


def timed[T](work: Callable[..., T], *arguments: object, **options: object) -> tuple[T, float]:
    """The result, and the seconds that it took."""
    start = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - start


def with_copies(problem: grl.Problem, states: int) -> grl.Problem:
    """Section 5.4's worlds. The copies of s2 share the prior's imagined visits to it equally."""
    original = np.minimum(np.arange(states), 1)
    visits = (problem.prior.reshape(2, 2, 2) - 1)[original][..., original]
    prior = 1 + visits / np.where(original, states - 1, 1)
    return grl.Problem.from_arrays(prior, 10.0 * original, 0.99, problem.opinions[original])


def ring(states: int) -> grl.Problem:
    """A loop with an opinion in every state, of which only the first bears on θ."""
    moves = {s: {a: {"known": {(s + 1) % states: 1}} for a in "ab"} for s in range(1, states)}
    moves[0] = {a: {"prior": {0: 2, 1: 2}} for a in "ab"}
    content = {"states": states, "actions": ["a", "b"], "discount": 0.95, "rewards": {0: 10}}
    problem = grl.Problem.from_dict(content | {"transitions": moves})
    return problem.with_expert(np.tile([19.0, 1.0], (states, 1)))


def distance(mixture: Mixture, rng: np.random.Generator, draws: int = 1000) -> float:
    """Section 5.1's mean distance from the two-state world's truth."""
    return float(distances(CONSISTENT, np.exp(mixture.log_draws(rng, draws))).mean())


@cache
def reference(problem: grl.Problem, *, log: bool) -> Reference:
    """The exact posterior, for the fit check."""
    counts = as_counts(problem, problem.counts if log else None)
    rng = generator(0, "reference")
    return Reference(draw_until_healthy(counts, rng, draws=2500, ess=ESS_TO_GRADE))


def prior_belief() -> Table:
    """Section 5.1: 50 runs of 1,000 draws."""
    yield "belief", "published", "mean distance"
    rng = generator(0, "distance")
    for name, published, problem, method, runs, draws in [
        ("the prior", 0.7155, CONSISTENT.without_expert(), "em", 50, 1000),
        ("`marginal`", 0.5645, CONSISTENT, "marginal", 50, 1000),
        ("`joint`", "", CONSISTENT, "joint", 50, 1000),
        ("`em`", "", CONSISTENT, "em", 4, 10_000),
    ]:
        fits = (grl.fit(problem, None, method, seed).mixture for seed in range(runs))
        yield name, published, estimate([distance(mixture, rng, draws) for mixture in fits])
    for coupling, t in ("per_state", None), ("worst_case", 500), ("worst_case", 50):
        tree = grl.sample(CONSISTENT.with_expert(coupling=coupling, temperature=t), draws=2500)
        each = distances(CONSISTENT, tree["posterior"]["theta"].to_numpy())
        name = f"exact posterior, `{coupling}`" + (f" at t = {t}" if t else "")
        yield name, "", f"{each.mean():.3f} ± {float(az.mcse(each)):.3f}"


def readings() -> Table:
    """Section 5.1 again, with each of the choices that the thesis leaves open made otherwise."""

    def with_slack(slack: float) -> Callable[[Grid], Mixture]:
        return lambda grid: fit_mixture(grid.theta, targets(grid, slack), THESIS.threshold).mixture

    def targets(grid: Grid, slack: float = SLACK) -> np.ndarray:
        return marginal_targets(grid, THESIS.temperature, slack).logs

    def from_vertex(grid: Grid) -> Mixture:
        p = marginal_targets(grid, THESIS.temperature).vertex
        both = np.stack([grid.theta.log_prior, np.log(np.maximum(p, 1e-12))])
        return fit_mixture(grid.theta, both, THESIS.threshold).mixture

    def from_every_function(grid: Grid) -> Mixture:
        alpha = basis_functions(grid.theta, both := targets(grid), THESIS.threshold)
        return weigh(grid.theta, alpha, both).mixture

    yield "reading", "mean distance", "runs worse than the prior", "runs with one component"
    grids = [Grid.draw(generator(seed, "fit"), CONSISTENT, 100, 100) for seed in range(50)]
    rng = generator(0, "distance")
    prior = distance(grl.fit(CONSISTENT.without_expert()).mixture, rng, 100_000)
    for name, construct in {
        f"as built: slack {SLACK}": with_slack(SLACK),
        "slack 0.25": with_slack(0.25),
        "slack 0.5": with_slack(0.5),
        "p from the simplex vertex, with 0 as 1e-12": from_vertex,
        "weights over every basis function": from_every_function,
    }.items():
        mixtures = [construct(grid) for grid in grids]
        each = np.array([distance(mixture, rng) for mixture in mixtures])
        single = sum(len(mixture.concentration) == 1 for mixture in mixtures)
        yield name, estimate(each), f"{(each > prior).sum()} of 50", f"{single} of 50"


def consistency() -> Table:
    """Section 5.2. Each run has samples of its own for each expert."""
    rng = generator(0, "consistency")

    def one_zeta(problem: grl.Problem, size: int) -> float:
        return marginal_targets(Grid.draw(rng, problem, size, size), THESIS.temperature).zeta

    def one_evidence(problem: grl.Problem, size: int) -> float:
        prior = grl.Belief.conjugate(as_counts(problem, None))
        return float(weigh_expert(prior.draws(rng, 1, size)).evidence.sum())

    yield "measure", "consistent", "less consistent", "inconsistent", "runs in the right order"
    yield "ζ, published", 3.6627, 4.0416, 5.248, ""
    for name, measure, size, sign, count in [
        ("ζ, K = K' = 10", one_zeta, 10, 1, 100),
        ("the same, over more runs", one_zeta, 10, 1, 1000),
        ("ζ, K = K' = 100", one_zeta, 100, 1, 100),
        ("expert evidence, 10 draws", one_evidence, 10, -1, 100),
        ("expert evidence, 100 draws", one_evidence, 100, -1, 100),
    ]:
        runs = np.array([[measure(problem, size) for problem in EXPERTS] for _ in range(count)])
        ordered = (sign * np.diff(runs) > 0).all(1)
        yield name, *map(estimate, runs.T), f"{ordered.sum()} of {count}"


def refused(problem: grl.Problem, models: int = THESIS.models) -> str:
    """Whether the construction needs `force`."""
    return "yes" if (np.array(samples_needed(problem)) > (models, THESIS.policies)).any() else "no"


def scalability() -> Table:
    """Section 5.4: seconds for the first call, which compiles, and for five more."""
    yield "states", "parameters", "refused", "`marginal`, first", "later", "`joint`, first", "later"
    for states in range(2, 8):
        problem, cells = with_copies(LESS_CONSISTENT, states), []
        for method in "marginal", "joint":
            jax.clear_caches()
            first, *later = (
                timed(grl.fit, problem, None, method, seed, force=True)[1] for seed in range(6)
            )
            cells += [f"{first:.1f}", estimate(later)]
        yield states, len(problem.prior) + problem.available.sum(), refused(problem), *cells


def accuracy() -> Table:
    """The fit check's worst errors, averaged over seeds, and the median seconds for a fit."""
    yield "expert", "log", "method", "mean (sd)", "sd", "P(best)", "`close`", "seconds"
    rng = generator(0, "accuracy")
    for expert, problem, log in [
        ("consistent", CONSISTENT, False),
        ("consistent", CONSISTENT, True),
        ("inconsistent", INCONSISTENT, True),
    ]:
        counts = problem.counts if log else None
        for name, about, method, runs in [
            ("`em`", problem, "em", 3),
            ("`marginal`", problem, "marginal", 20),
            ("`joint`", problem, "joint", 20),
            ("no expert", problem.without_expert(), "em", 3),
        ]:
            beliefs, seconds = zip(
                *(timed(grl.fit, about, counts, method, seed) for seed in range(runs)), strict=True
            )
            fits = [reference(problem, log=log).measure(belief, rng) for belief in beliefs]
            errors = np.mean([(f.mean_error, f.sd_error, f.p_best_error) for f in fits], 0)
            yield (
                *(expert, "yes" if log else "no", name),
                *(f"{errors[0]:.2f}", f"{errors[1]:.0%}", f"{errors[2]:.2f}"),
                f"{sum(fit.grade == 'close' for fit in fits)} of {runs}",
                f"{np.median(seconds):.2f}",
            )


def spread(means: np.ndarray) -> float:
    """The standard deviation over the runs of (..., run, D), root mean square over the rest."""
    return float(np.sqrt(means.var(-2, ddof=1).mean()))


def sample_size() -> Table:
    """Section 6.1 (5): error against K = K', in the exact posterior's standard deviations."""
    yield "method", "K = K'", "worst error of a mean", "spread over seeds", "mean distance"
    theta, rng = reference(CONSISTENT, log=False).draws.theta, generator(0, "distance")
    for method in "marginal", "joint":
        for size in 20, 50, 100, 300, 1000:
            mixtures = [
                grl.fit(CONSISTENT, None, method, seed, models=size, policies=size).mixture
                for seed in range(20)
            ]
            errors = ([m.mean() for m in mixtures] - theta.mean((0, 1))) / theta.std((0, 1))
            worst, each = np.abs(errors).max(1), [distance(m, rng) for m in mixtures]
            yield f"`{method}`", size, estimate(worst, 2), f"{spread(errors):.2f}", estimate(each)


def expert_and_seed(problem: grl.Problem, models: int, runs: int) -> tuple[float, float]:
    """How far the expert moves `marginal`'s means, and how far the seed does, in prior sd.

    The expert's effect is half the change when the two actions swap places in every opinion.
    """
    means = np.array(
        [
            [
                grl.fit(p, None, "marginal", seed, models=models, force=True).mixture.mean()
                for seed in range(runs)
            ]
            for p in (problem, problem.with_expert(problem.opinions[:, ::-1]))
        ]
    )
    means /= grl.fit(problem.without_expert()).mixture.std()
    effects = (means[0] - means[1]) / 2
    squared = np.square(effects.mean(0)).mean() - spread(effects) ** 2 / runs
    return max(squared, 0) ** 0.5, spread(means)


def weight_moved(problem: grl.Problem, models: int, runs: int) -> np.ndarray:
    """The weight that `joint` takes off the priors' product: at the samples, and in the belief."""
    moved = []
    for seed in range(runs):
        grid = Grid.draw(generator(seed, "fit"), problem, models, THESIS.policies)
        alpha, m, log_weight, _ = construct_joint(grid, THESIS.threshold)
        sampled = log_weight - grid.theta.log_mass(alpha)[:, None] - grid.pi.log_mass(m)
        is_prior = [
            np.isclose(a, side.prior).all(1) for a, side in ((alpha, grid.theta), (m, grid.pi))
        ]
        moved.append([softmax(w)[~np.outer(*is_prior)].sum() for w in (sampled, log_weight)])
    return np.mean(moved, 0)


def reach() -> Table:
    """Where the constructions stop meaning anything, beside where they are refused."""
    yield (
        *("problem", "K", "needs K, K'", "refused"),
        *("`marginal`: expert", "seed", "`joint`: at the samples", "in the belief"),
    )
    cases = [(f"{n} states", with_copies(CONSISTENT, n), 100) for n in (2, 3, 4, 5, 7)]
    cases.insert(3, ("4 states", with_copies(CONSISTENT, 4), 1000))
    cases += [
        (f"2 states, prior × {n}", replace(CONSISTENT, prior=n * CONSISTENT.prior), 100)
        for n in (4, 16)
    ]
    cases += [
        (f"{n} states, an opinion in s1 only", p.with_expert(p.opinions * np.eye(n, 1)), 100)
        for n, (_, p, _) in enumerate(cases[:2], 2)
    ]
    cases += [("2 states, opinions of 60%", CONSISTENT.with_expert([[8, 12], [12, 8]]), 100)]
    cases += [("4 states, flat prior", replace(cases[2][1], prior=np.ones(32)), 100)]
    cases += [("`chain`", chain_with_right_expert(), 100)]
    cases += [(f"ring of {n}", ring(n), 100) for n in (4, 6, 8, 24)]
    for name, problem, models in cases:
        needs = ", ".join(f"{n:.0f}" if n < 1e4 else f"{n:.0e}" for n in samples_needed(problem))
        figures = *expert_and_seed(problem, models, 20), *weight_moved(problem, models, 20)
        yield name, models, needs, refused(problem, models), *(f"{x:.2f}" for x in figures)


TABLES = prior_belief, readings, consistency, learning, scalability, accuracy, sample_size, reach

if __name__ == "__main__":
    print_tables(*TABLES)
