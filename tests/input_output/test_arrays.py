"""Labelled and sparse arrays give what the plain array, in the plain order, gives."""

import tracemalloc
from itertools import permutations

import numpy as np
import oracles
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse

import grl_ppl as grl
from grl_ppl.decisions.policies import as_policy
from grl_ppl.model.counts import as_counts

STATES, ACTIONS = ["well", "ill", "dead"], ["wait", "treat", "cut"]
DIMS = "state", "action", "next_state"
RNG = np.random.default_rng(0)
ALPHA, REWARDS = oracles.random_arrays(RNG, 3, 3)
TRUTH = ALPHA / ALPHA.sum(2, keepdims=True)
TABLE = RNG.uniform(1, 2, (3, 3))
NAMES = {"states": STATES, "actions": ACTIONS}
PROBLEM = grl.Problem.from_arrays(ALPHA, REWARDS, 0.9, truth=TRUTH, **NAMES)


def labelled(array):
    return xr.DataArray(
        array, list(zip(DIMS[: array.ndim], [STATES, ACTIONS, STATES], strict=False))
    )


def shuffled(array, rng=RNG):
    array = array.isel({dim: rng.permutation(array.sizes[dim]) for dim in array.dims})
    return array.transpose(*array.dims[::-1])


@pytest.mark.parametrize("order", [*permutations(DIMS)])
def test_every_order_of_axes_and_labels(order):
    def bare(array):
        return xr.DataArray(array, dims=DIMS).transpose(*order)

    def mixed(array):
        return shuffled(labelled(array)).transpose(*order)

    for form in bare, mixed, lambda array: mixed(array).to_series():
        problem = grl.Problem.from_arrays(
            form(ALPHA), form(REWARDS), 0.9, truth=form(TRUTH), **NAMES
        )
        assert problem.to_dict() == PROBLEM.to_dict()
        np.testing.assert_array_equal(as_counts(PROBLEM, form(ALPHA)), ALPHA)


def test_the_priors_labels_name_the_states_and_order_the_other_arrays():
    prior, rewards, truth = (shuffled(labelled(each)) for each in (ALPHA, REWARDS, TRUTH))
    start = pd.Series({"ill": 1, "dead": 0, "well": 0})
    problem = grl.Problem.from_arrays(prior, rewards, 0.9, truth=truth, start=start)
    found = grl.solve(problem).value.sel(state=STATES)
    np.testing.assert_allclose(found, oracles.iterated(TRUTH, REWARDS, 0.9))
    assert problem.states[problem.start.argmax()] == "ill"


@pytest.mark.parametrize(
    "table",
    [
        xr.DataArray(TABLE.T, dims=("Actions", "s")),
        shuffled(labelled(TABLE)),
        shuffled(labelled(TABLE)).to_pandas(),
        pd.DataFrame(TABLE.T, ACTIONS, STATES),
        pd.DataFrame(TABLE, STATES, ACTIONS).rename_axis(index="health", columns="care"),
        pd.DataFrame(TABLE.T).rename_axis(index="action", columns="state"),
        sparse.csr_matrix(TABLE),
    ],
)
def test_a_table_of_pairs_wherever_one_is_taken(table):
    numbered = isinstance(table, pd.DataFrame) and 0 in table
    names = {} if numbered else NAMES
    problem = grl.Problem.from_arrays(ALPHA, table, 0.9, **names)
    np.testing.assert_array_equal(problem.mdp.pair_reward, TABLE)
    np.testing.assert_array_equal(problem.with_expert(table).opinions, TABLE)
    np.testing.assert_array_equal(problem.with_choices(table).choices.counts, TABLE)
    unknown = problem.with_unknown_rewards(table, 1).unknown_rewards
    np.testing.assert_array_equal(unknown.mean, TABLE.ravel())
    if not sparse.issparse(table):
        best = TABLE.max(1)
        policy = as_policy(table.isin(best) * 1.0, as_counts(problem, None))
        np.testing.assert_array_equal(policy, best[:, None] == TABLE)


@pytest.mark.parametrize(
    ("dims", "index"),
    [
        (["action"], np.s_[None, :, None]),
        (["next_state"], np.s_[None, None, :]),
        (["state", "next_state"], np.s_[:, None, :]),
    ],
)
def test_rewards_are_repeated_along_the_axes_that_they_lack(dims, index):
    values = TABLE if len(dims) == 2 else TABLE[0]
    problem = grl.Problem.from_arrays(ALPHA, xr.DataArray(values, dims=dims), 0.9)
    np.testing.assert_array_equal(problem.mdp.reward, (values[index] + 0 * ALPHA).ravel())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prior": xr.DataArray(ALPHA, dims=("i", "j", "k"))}, r"axes are \(i, j, k\)"),
        ({"prior": xr.DataArray(ALPHA, dims=("before", "action", "state"))}, "axes are"),
        ({"prior": xr.DataArray(ALPHA[:, :2], dims=("x", "action", "y")), "actions": None}, "axes"),
        ({"rewards": xr.DataArray(TABLE, dims=("state", "k"))}, "axes are"),
        ({"rewards": pd.Series([1, 2, 3], ["Ill", "Well", "Dead"])}, "Did you mean 'ill'"),
        ({"rewards": pd.Series([1, 2, 3], [2, 0, 1])}, "to_numpy"),
        ({"start": pd.Series([1, 0, 0]).rename_axis("action")}, "axes are"),
        ({"opinions": xr.DataArray(TABLE, dims=("state", "next_state"))}, "axes are"),
    ],
)
def test_names_that_could_be_misread_are_refused(change, message):
    with pytest.raises(grl.InputError, match=message):
        grl.Problem.from_arrays(
            **{"prior": ALPHA, "rewards": TABLE, "discount": 0.9} | NAMES | change
        )


def test_strange_names_that_cannot_be_misread_are_read():
    prior = xr.DataArray(ALPHA[:, :2], dims=("from", "care", "to")).transpose("care", ...)
    rewards = pd.Series(TABLE[0], pd.Index([1, 2, 3], name="region"))
    plain = grl.Problem.from_arrays(ALPHA[:, :2], TABLE[0], 0.9)
    assert grl.Problem.from_arrays(prior, rewards, 0.9).identity == plain.identity


def test_solve_matches_parameters_and_draws_by_name():
    problem = PROBLEM.with_unknown_rewards(0, 1)
    thetas = oracles.dirichlet_tables(RNG, ALPHA, 4)
    rhos = RNG.normal(size=(4, 3, 3))
    exact = [
        oracles.iterated(p, REWARDS + r[..., None], 0.9) for p, r in zip(thetas, rhos, strict=True)
    ]
    draws = [("chain", [0, 1]), ("draw", [0, 1])]
    theta = xr.DataArray(thetas.reshape(2, 2, -1), [*draws, ("parameter", problem.labels)])
    rho = xr.DataArray(
        rhos.reshape(2, 2, -1), [*draws, ("reward_parameter", problem.reward_labels)]
    )
    found = grl.solve(problem, shuffled(theta), rho.isel(draw=[1, 0])).value
    found = found.sortby(["chain", "draw"]).transpose("chain", "draw", ...)
    np.testing.assert_allclose(found.values.reshape(4, 3), exact)
    frame = shuffled(theta[0]).to_pandas().rename_axis(index=None)
    np.testing.assert_allclose(problem.transitions(frame.sort_index(axis=1)), thetas[:2])
    np.testing.assert_allclose(grl.solve(problem, frame[0], rho[0, 0]).value, exact[0])
    with pytest.raises(grl.InputError, match="leading axes"):
        grl.solve(problem, theta[0], rho[:, 0])


def test_a_bandit_reads_its_arms_by_name():
    means = xr.DataArray([[0, 0], [1, 1]], [("arm", ["dull", "good"]), ("run", [0, 1])])
    mask = xr.DataArray([[1, 1], [0, 0]], [("arm", ["good", "dull"]), ("step", [0, 1])])
    found = grl.bandits.simulate(means, steps=2, runs=2, mask=mask)
    assert found.pulls.sel(arm="good").values.tolist() == [[2, 2]]


def test_quantecons_example_in_both_its_forms():
    """Puterman's two states. The row of the pair that cannot be taken is arbitrary."""
    q = np.array([[[0.5, 0.5], [0, 1]], [[0, 1], [7, np.nan]]])
    dense = grl.Problem.from_arrays(q, [[5, 10], [-1, -np.inf]], 0.95, truth=q)
    rows, pairs = sparse.lil_matrix([[0, 1], [0, 1], [0.5, 0.5]]), ([1, 0, 0], [0, 1, 0])
    listed = grl.Problem.from_arrays(
        rows, [-1, 10, 5], 0.95, known=rows, s_indices=pairs[0], a_indices=pairs[1]
    )
    for problem in dense, listed:
        assert problem.available.tolist() == [[True, True], [True, False]]
        np.testing.assert_allclose(grl.solve(problem).value, [-60 / 7, -20])


def matrices(array):
    return [sparse.csr_matrix(array[:, a]) for a in range(array.shape[1])]


@pytest.mark.parametrize("actions", [1, 2, 4])
def test_sparse_forms_make_the_dense_problem(actions):
    alpha, rewards = oracles.random_arrays(RNG, 4, actions, sparse=True)
    rewards *= RNG.random(rewards.shape) < 0.5
    truth = oracles.dirichlet_tables(RNG, alpha, 1)[0]
    dense = grl.Problem.from_arrays(alpha, rewards, 0.9, truth=truth)
    for form in matrices, sparse.coo_array:
        problem = grl.Problem.from_arrays(form(alpha), form(rewards), 0.9, truth=form(truth))
        assert problem.to_dict() == dense.to_dict()
        np.testing.assert_array_equal(as_counts(dense, form(alpha)), alpha)


def test_repeated_entries_add_and_stored_zeros_are_impossible():
    matrix = sparse.coo_matrix(([1, 2, 4, 0, 1], ([0, 0, 0, 1, 1], [0, 0, 1, 0, 1])))
    problem = grl.Problem.from_arrays(matrix, None, None)
    assert (problem.labels, problem.prior.tolist(), matrix.nnz) == (["0,0->0", "0,0->1"], [3, 4], 5)


def test_a_large_sparse_problem_stays_sparse():
    size = 20_000
    stay = sparse.eye_array(size, format="csr")
    moves = (stay + stay[np.roll(np.arange(size), -1)]) / 2, stay
    tracemalloc.start()
    problem = grl.Problem.from_arrays(moves, (moves[0], -stay), 0.5, truth=moves)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(problem.mdp.state) == 3 * size
    assert peak < size**2 / 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prior": sparse.csr_array(ALPHA.reshape(9, 3))}, "s_indices and a_indices"),
        ({"prior": matrices(ALPHA), "rewards": REWARDS}, "order of its axes is unclear"),
        ({"prior": matrices(-ALPHA)}, r"prior\[0, 0, 0\]"),
        ({"prior": ALPHA[:2]}, "actions come first"),
        ({"truth": matrices(TRUTH)[:2], "prior": matrices(ALPHA)}, "2 matrices"),
        ({"s_indices": [0, 0], "a_indices": [1, 1]}, "listed twice"),
        ({"rewards": [0, -np.inf, 0]}, "every action in state '1'"),
        ({"rewards": np.where(ALPHA.max() == ALPHA, -np.inf, 0)}, "all its next states"),
        ({"rewards": [0, np.inf, 0]}, r"rewards\[1\]"),
    ],
)
def test_unclear_sparse_arrays_and_infinities_are_refused(change, message):
    with pytest.raises(grl.InputError, match=message):
        grl.Problem.from_arrays(**{"prior": ALPHA, "rewards": TABLE, "discount": 0.9} | change)
