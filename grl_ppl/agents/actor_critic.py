"""The Bayesian actor-critic on a table: a softmax in each state. It has no model and no expert."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from grl_ppl.agents.context import Context
from grl_ppl.agents.gpsarsa import as_vector, pair_count, with_vectors
from grl_ppl.agents.interface import Algorithm, Epoch, pick
from grl_ppl.arrays import Array, ByPair, Index, Key, Scalar
from grl_ppl.mdp.step import Step
from grl_ppl.model_free.ascent import IN_A_TABLE, Ascent
from grl_ppl.model_free.critic import Actor, Critic, Memory, levelled
from grl_ppl.model_free.inputs import MOST_CELLS
from grl_ppl.model_free.kernels import delta_kernel
from grl_ppl.model_free.policies import Policy
from grl_ppl.options import Count, Positive, at_most


def _log_chance(available: ByPair, logits: Array, state: Array, action: Array) -> Scalar:
    row = state[0].astype(int)
    return jax.nn.log_softmax(logits[row], where=available[row])[action]


class TabularActor(Algorithm):
    """Its memory is the logits (S, A), and the steps since they last moved."""

    actor: Actor

    def start(self, key: Key) -> Memory:
        """Every available action is equally likely."""
        return self.actor.start(as_vector(0), jnp.zeros((), int))

    def act(self, memory: Memory, epoch: Epoch) -> tuple[Index, Memory]:
        """Follow the policy."""
        policy = self.actor.current(memory)
        chances = policy.probabilities(as_vector(epoch.state), policy.parameters.shape[1])
        return pick(chances, epoch.uniform), memory

    def learn(self, memory: Memory, step: Step) -> Memory:
        """Keep the step, and move the policy if the batch is full."""
        return self.actor.learn(memory, with_vectors(step))


def actor_critic(
    context: Context,
    *,
    batch: Count | None = None,
    step: Positive = 0.2,
    noise: Positive = 1.0,
    natural: bool = True,
) -> Algorithm:
    """The policy moves by `step`, in Fisher's metric, after each `batch` steps."""
    problem = context.problem
    available, pairs = problem.available, pair_count("actor_critic", problem.available.size)
    batch = batch or max(50, pairs)
    at_most("actor_critic: batch", 3 * batch * pairs, MOST_CELLS, "features")
    policy = Policy(Partial(_log_chance, available), np.zeros(available.shape))
    critic = Critic(Partial(levelled, delta_kernel()), problem.mdp.discount, noise, len(available))
    return TabularActor(Actor(policy, critic, Ascent(step, IN_A_TABLE, natural), batch))
