"""The thesis's Agent 1 (section 4.3.2): act by a policy drawn from a joint belief over θ and π.

Drawing a policy and then one action from it is drawing from the mean policy,

    P(a | s) = Σ_i c_i Σ_j c_j|i · E[π(s, a) | m_j]

and transitions move only the weights c_i. It never plans, and so cannot do better than the best
of its components.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from grl_ppl.agents.briefing import Briefing, Count
from grl_ppl.agents.interface import Algorithm, Moment, pick
from grl_ppl.agents.tracker import Seen, Tracker
from grl_ppl.arrays import Array
from grl_ppl.beliefs.fitting.fit import fit
from grl_ppl.beliefs.joint import JointBelief, as_policies, choice_rows
from grl_ppl.errors import InputError
from grl_ppl.mdp.step import Step


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class JointMixture(Algorithm):
    """Its memory is the marginal belief about θ."""

    tracker: Tracker
    policies: Array
    """(S, I, A) the mean policy, given each component of that marginal."""

    @property
    def lockstep(self) -> bool:
        """It has no branches."""
        return True

    def start(self, key: Array) -> Seen:
        """Nothing seen."""
        return self.tracker.start()

    def act(self, memory: Seen, moment: Moment) -> tuple[Array, Seen]:
        """Draw from the mean policy."""
        chances = jnp.exp(memory.log_weight[:, 0]) @ self.policies[moment.state]
        return pick(chances, moment.uniform), memory

    def learn(self, memory: Seen, step: Step) -> Seen:
        """Reweigh the components."""
        return self.tracker.observe(memory, step.state, step.action, step.next_state)


def joint_mixture(
    briefing: Briefing,
    *,
    models: Count | None = None,
    policies: Count | None = None,
    force: bool | None = None,
) -> Algorithm:
    """The options go to `fit`'s method `joint`, which builds the belief unless one is given."""
    problem, belief = briefing.problem, briefing.given
    if belief is None:
        belief = fit(
            problem,
            briefing.counts,
            "joint",
            briefing.seed,
            models=models,
            policies=policies,
            force=force,
        )
    elif models or policies or force:
        raise InputError("joint_mixture: the belief is already built. Leave the options out.")
    if not isinstance(belief, JointBelief):
        raise InputError(
            f"joint_mixture: this belief ({belief.method}) says nothing about policies. Give the "
            "problem, or a belief fitted with the method joint."
        )
    means = np.exp(belief.policy_log_weight) @ choice_rows(problem).normalise(
        belief.policy_concentration
    )
    return JointMixture(Tracker.of(belief), as_policies(problem, means).swapaxes(0, 1))
