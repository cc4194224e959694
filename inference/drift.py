"""What `drift` estimates, beside the error that sampling measures.

Run: uv run python -m inference.drift
"""

import numpy as np

import grl_ppl as grl
from benchmarks.plain_numpyro import dense_problem
from benchmarks.timing import header, line, timed
from inference.fit_quality import chain_with_right_expert


def updated(problem: grl.Problem, p: np.ndarray, sizes: list[int]) -> dict[int, grl.Belief]:
    """A belief fitted to no data, then given so many observations of every row of `p`."""
    belief, rng = grl.fit(problem), np.random.default_rng(0)
    return {size: belief.update(rng.multinomial(size, p)) for size in sizes}


def chain_beliefs(sizes: list[int]) -> dict[int, grl.Belief]:
    """On Chain, with an expert who is wrong in every state."""
    problem = chain_with_right_expert()
    problem = problem.with_expert(problem.opinions[:, ::-1])
    return updated(problem, problem.transitions(problem.truth), sizes)


def worst_mean_error(belief: grl.Belief) -> float:
    """In posterior standard deviations."""
    theta = grl.sample(belief.problem, belief.counts, draws=4000, seed=1)["posterior"]["theta"]
    each = "chain", "draw"
    return float(abs((theta.mean(each) - belief.mean()) / theta.std(each)).max())


if __name__ == "__main__":
    prior, rewards, discount, opinions, _ = dense_problem(15, 3, seed=0)
    dense = grl.Problem.from_arrays(prior, rewards, discount, opinions)
    world = np.random.default_rng(0).dirichlet(np.ones(15), (15, 3))
    cases = {
        "Chain, wrong expert": chain_beliefs([0, 10]),
        "15 × 3, dense": updated(dense, world, [0, 50]),
    }
    header("problem", "observations a row", "measured", "`drift`", "drifted", "by block", "seconds")
    for name, beliefs in cases.items():
        for size, belief in beliefs.items():
            measured, (found, seconds) = (
                worst_mean_error(belief),
                timed(lambda b=belief: grl.drift(b)),
            )
            figures = f"{measured:.2f}", f"{found.mean_error:.2f}", found.drifted, found.by_block
            line(name, size, *figures, f"{seconds:.2f}")
