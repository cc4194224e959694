"""The thesis's Agent 1 (section 4.3.2): act by a policy drawn from a joint belief over θ and π.

Drawing a policy and then one action from it is drawing from the mean policy,

    P(a | s) = Σ_i c_i Σ_j c_j|i · E[π(s, a) | m_j]

and transitions move only the weights c_i. It never plans, and so cannot do better than the best
of its components.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np

from grl_ppl.agents.context import Context
from grl_ppl.agents.interface import Algorithm, Epoch, pick
from grl_ppl.agents.replanning import Memory, ModelBased
from grl_ppl.agents.tracker import Tracker
from grl_ppl.arrays import Array, Index
from grl_ppl.beliefs.fitting.fit import fit
from grl_ppl.beliefs.joint import JointBelief, as_policies, choice_rows
from grl_ppl.errors import InputError
from grl_ppl.options import Count


class JointMixture(ModelBased):
    """It tracks the marginal belief about θ."""

    policies: Array
    """(S, I, A) the mean policy, given each component of that marginal."""

    lockstep = True

    def act(self, memory: Memory, epoch: Epoch) -> tuple[Index, Memory]:
        """Draw from the mean policy."""
        chances = jnp.exp(memory.seen.log_weight[:, 0]) @ self.policies[epoch.state]
        return pick(chances, epoch.uniform), memory


def joint_mixture(
    context: Context,
    *,
    models: Count | None = None,
    policies: Count | None = None,
    force: bool | None = None,
) -> Algorithm:
    """The options go to `fit`'s method `joint`, which builds the belief unless one is given."""
    problem, belief = context.problem, context.given
    if belief is None:
        options: Any = {"models": models, "policies": policies, "force": force}
        belief = fit(problem, context.counts, "joint", context.seed, **options)
    elif models or policies or force:
        raise InputError("joint_mixture: the belief is already built. Leave the options out.")
    if not isinstance(belief, JointBelief):
        raise InputError(
            f"joint_mixture: this belief ({belief.method}) says nothing about policies. Give the "
            "problem, or a belief fitted with the method joint."
        )
    by_component = choice_rows(problem).normalise(belief.policy_concentration)
    means = np.exp(belief.policy_log_weight) @ by_component
    return JointMixture(Tracker.of(belief), as_policies(problem, means).swapaxes(0, 1))
