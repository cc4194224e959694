"""Model-free Bayesian reinforcement learning: Gaussian-process values and policy gradients."""

from grl_ppl.model_free.batch import ValuePosterior, gptd
from grl_ppl.model_free.episodes import Episode
from grl_ppl.model_free.gradients import actor_critic_gradient, policy_gradient
from grl_ppl.model_free.kernels import delta_kernel, gaussian_kernel
from grl_ppl.model_free.online import OnlineGPTD
from grl_ppl.model_free.policies import Policy, gaussian_policy, softmax_policy
from grl_ppl.model_free.policy_learners import ActorCritic, PolicyGradient
from grl_ppl.model_free.quadrature import Measure, bayesian_quadrature, normal_measure
from grl_ppl.model_free.results import Gradient, Normal
from grl_ppl.model_free.value_learner import GPSARSA

__all__ = [
    "GPSARSA",
    "ActorCritic",
    "Episode",
    "Gradient",
    "Measure",
    "Normal",
    "OnlineGPTD",
    "Policy",
    "PolicyGradient",
    "ValuePosterior",
    "actor_critic_gradient",
    "bayesian_quadrature",
    "delta_kernel",
    "gaussian_kernel",
    "gaussian_policy",
    "gptd",
    "normal_measure",
    "policy_gradient",
    "softmax_policy",
]
