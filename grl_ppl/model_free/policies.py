"""A policy is a log density, written with JAX, and its parameters."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.scipy.stats import norm
from jax.tree_util import Partial
from numpy.typing import ArrayLike

from grl_ppl.arrays import Array, ByAction, ByWeight, Key, Scalar
from grl_ppl.errors import InputError
from grl_ppl.model.inputs import numbers
from grl_ppl.model_free.inputs import MOST_POINTS, traceable
from grl_ppl.options import at_most, each, positive

type Features = Callable[[Array], Array]


class Policy(NamedTuple):
    """π(action | state). A state is always a vector."""

    log_density: Callable[[Any, Array, Array], Array]
    """log π, as a function of the parameters, a state and an action."""
    parameters: Any
    """Any pytree. A gradient is flat, in the order of its leaves."""
    sample: Callable[[Any, Array, Array], Array] | None = None
    """An action, from the parameters, a state and a key. Only continuous actions need it."""

    def probabilities(self, state: Array, count: int) -> ByAction:
        """The probabilities of the actions 0 … count - 1."""
        each = jax.vmap(self.log_density, (None, None, 0))
        return jnp.exp(each(self.parameters, state, jnp.arange(count)))

    def scores(self, states: Array, actions: Array) -> ByWeight:
        """The gradient (n, d) of log π for each step."""

        def score(state: Array, action: Array) -> ByWeight:
            return ravel_pytree(jax.grad(self.log_density)(self.parameters, state, action))[0]

        return jax.vmap(score)(states, actions)


def _identity(state: Array) -> Array:
    return state


def _softmax(features: Features, weights: Array, state: Array, action: Array) -> Scalar:
    logits = jax.nn.log_softmax(weights @ features(state))
    return logits.at[action].get(mode="fill", fill_value=-jnp.inf, wrap_negative_indices=False)


def _gaussian(features: Features, parameters: Any, state: Array, action: Array) -> Scalar:
    weights, log_sd = parameters
    return norm.logpdf(
        action.reshape(log_sd.shape), weights @ features(state), jnp.exp(log_sd)
    ).sum()


def _draw(features: Features, parameters: Any, state: Array, key: Key) -> Array:
    weights, log_sd = parameters
    return weights @ features(state) + jnp.exp(log_sd) * jax.random.normal(key, log_sd.shape)


def _linear(weights: ArrayLike, features: Features) -> tuple[Array, Features]:
    matrix = np.atleast_2d(numbers("weights", weights, signed=True))
    if matrix.ndim > 2 or not matrix.size or not callable(features):
        raise InputError("Give weights as a matrix, and features as a function of a state.")
    return matrix, features if isinstance(features, Partial) else Partial(features)


def softmax_policy(weights: ArrayLike, features: Features = _identity) -> Policy:
    """π(a | s) ∝ exp(weights[a] · features(s)). Actions are numbered from 0."""
    weights, features = _linear(weights, features)
    return Policy(Partial(_softmax, features), weights)


def gaussian_policy(
    weights: ArrayLike, sd: ArrayLike = 1.0, features: Features = _identity
) -> Policy:
    """The action is N(weights · features(s), sd²). The parameters are (weights, log sd)."""
    matrix, features = _linear(weights, features)
    sd = each(positive, "sd", numbers("sd", sd, (), (len(matrix),), signed=True))
    log_sd = np.log(sd) + np.zeros(len(matrix))
    return Policy(Partial(_gaussian, features), (matrix, log_sd), Partial(_draw, features))


def checked_policy(policy: Policy, state: Array, action: Array) -> Policy:
    """A user's policy, ready for scores in compiled code on states and actions like these."""
    if not isinstance(policy, Policy):
        raise InputError(f"policy is {policy!r:.60}. Give a Policy(log_density, parameters).")
    parameters = jax.tree.map(lambda a: numbers("parameters", a, signed=True), policy.parameters)
    count = sum(leaf.size for leaf in jax.tree.leaves(parameters))
    if not count:
        raise InputError("policy: it has no parameters. Give at least one.")
    at_most("policy", count, MOST_POINTS, "parameters", "Give a smaller one.")
    log_density = traceable("policy.log_density", policy.log_density, parameters, state, action)
    return Policy(log_density, parameters)


def with_sample(checked: Policy, sample: Any, state: Array, action: Array) -> Policy:
    """A checked policy that can also draw continuous actions."""
    if sample is None:
        raise InputError("policy: continuous actions need its `sample`. Give one.")
    arguments = checked.parameters, state, np.zeros(2, np.uint32)
    return checked._replace(
        sample=traceable("policy.sample", sample, *arguments, shape=action.shape)
    )
