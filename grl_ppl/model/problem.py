"""A decision process, priors over its transitions and rewards, and what an expert knows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import sparray, spmatrix

from grl_ppl.arrays import Bools, Floats, Ints
from grl_ppl.errors import InputError, unknown
from grl_ppl.mdp.groups import Groups
from grl_ppl.mdp.layout import KNOWN, Layout
from grl_ppl.model.axes import Axes, along, is_labelled
from grl_ppl.model.knowledge import Ambiguity, Choices, Statement
from grl_ppl.model.priors.families import Linear
from grl_ppl.model.priors.rewards import Rewards

if TYPE_CHECKING:
    from grl_ppl.model.counts import Counts

type CouplingName = Literal["per_state", "worst_case", "start", "average"]
type Sparse = sparray | spmatrix | Sequence[sparray | spmatrix]


class SharedRow(NamedTuple):
    """A row that many pairs point to, such as a slip probability."""

    name: str
    outcomes: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """Everything known before the log. Make one with `load_problem` or a `from_` method.

    θ has D entries, the outcomes of the unknown rows: by state, action and next state, and then
    those of the shared rows.
    """

    states: tuple[str, ...]
    actions: tuple[str, ...]
    """Empty for a plain Markov chain, whose arrays have one nameless action."""
    mdp: Layout
    rows: Groups
    """The row of each entry of θ."""
    prior: Floats
    """(D,) Dirichlet concentrations."""
    shared: tuple[SharedRow, ...]
    discount: float | None
    """None for a problem without rewards."""
    start: Floats
    """(S,) the probability of starting in each state."""
    opinions: Floats
    """(S, A) Dirichlet concentrations on the best action; all 0 in a state without an opinion."""
    coupling: CouplingName = "per_state"
    temperature: float | None = None
    """None for the coupling's default."""
    truth: Floats | None = None
    """(D,) the θ of the world to simulate."""
    counts: "Counts | None" = None
    """The problem file's own log."""
    name: str = "problem"
    step_limit: int | None = None
    """After this many steps a simulated episode starts again. Values do not depend on it."""
    interval: str | None = None
    """The length of one step, such as `1y`, at which the times in a log are read."""
    unknown_rewards: Rewards | None = None
    """The prior over ρ, their K parameters. `mdp` then pays the prior mean."""
    features: tuple[str, ...] = ()
    """The names of the last entries of ρ, which are the weights of features."""
    true_rewards: Floats | None = None
    """(K,) the ρ of the world to simulate."""
    statements: tuple[Statement, ...] = ()
    choices: Choices | None = None
    dropped: tuple[str, ...] = ()
    """The opinions and statements that `without_conflicts` took out, in words."""
    has_sink: bool = False
    """Whether the last state was added to stand for a Gymnasium environment's terminations."""

    # The builders return a Problem, so they are imported where they are used.

    @staticmethod
    def from_dict(content: Mapping[str, Any]) -> "Problem":
        """Build from what a problem file holds. A `log` is relative to the working folder."""
        from grl_ppl.io.from_dict import from_dict

        return from_dict(content, Path())

    @staticmethod
    def from_arrays(
        prior: ArrayLike | Sparse,
        rewards: ArrayLike | Sparse | None,
        discount: float | None,
        opinions: ArrayLike | None = None,
        coupling: CouplingName = "per_state",
        temperature: float | None = None,
        known: ArrayLike | Sparse | None = None,
        truth: ArrayLike | Sparse | None = None,
        start: ArrayLike | None = None,
        terminal: Sequence[int] = (),
        *,
        states: Sequence[str] | None = None,
        actions: Sequence[str] | None = None,
        s_indices: ArrayLike | None = None,
        a_indices: ArrayLike | None = None,
    ) -> "Problem":
        """Build from arrays. Those of pandas and xarray are read by their axes' names and labels.

        In place of (S, A, S), give a sparse (S, S) matrix for each action, or see `s_indices`.

        Args:
            prior: (S, A, S) concentrations; 0 for an impossible move, all 0 for an unavailable
                action.
            rewards: (S,), (S, A) or (S, A, S); or None, with no discount. A reward of -inf makes
                an action unavailable.
            discount: from 0 to 1.
            opinions: (S, A) concentrations; all 0 for no opinion.
            coupling: how Bellman's equation links the opinions to θ.
            temperature: of the coupling; None for its default.
            known: (S, A, S) probabilities. A pair whose row is not all 0 is known, whatever its
                prior.
            truth: (S, A, S) probabilities of the world to simulate.
            start: a state's number, or (S,) probabilities.
            terminal: the numbers of states that have no actions and value 0. Their parts of the
                other arrays are not used.
            states: names, instead of the prior's labels or 0 … S-1.
            actions: names, instead of the prior's labels or 0 … A-1.
            s_indices: (L,) the state of each of L available pairs. `prior`, `known` and `truth`
                are then (L, S), sparse or dense, and `rewards` is (L,) or (L, S).
            a_indices: (L,) the action of each of those pairs.
        """
        from grl_ppl.io.from_arrays import from_arrays

        indices = s_indices, a_indices
        problem = from_arrays(
            prior, rewards, discount, known, truth, start, terminal, states, actions, indices
        )
        return problem.with_expert(opinions, coupling=coupling, temperature=temperature)

    @staticmethod
    def from_gymnasium(
        env: Any,
        discount: float = 0.99,
        prior: float = 1.0,
        support: Literal["table", "dense"] = "table",
        opinions: ArrayLike | None = None,
        *,
        action_mask: bool = True,
    ) -> "Problem":
        """Build from a Gymnasium environment with a transition table, which becomes the truth.

        `prior` is the concentration on each next state that the table lists (`support="table"`)
        or on every state (`"dense"`). `opinions` is (S, A), for the environment's own states.
        The actions that its `action_mask` rules out are unavailable, unless that is False.

        Wrappers are honoured or refused. To see that a wrapper, or an environment of your own,
        does what the table says, it is played for a moment, and then put back as it was.
        """
        from grl_ppl.io.from_gymnasium import from_gymnasium

        return from_gymnasium(env, discount, prior, support, opinions, action_mask)

    def to_dict(self) -> dict[str, Any]:
        """What a problem file for this problem holds, less its log."""
        from grl_ppl.io.to_dict import to_dict

        return to_dict(self)

    @cached_property
    def identity(self) -> str:
        """A digest of all that bears on the posterior: not the name, the truth or the log."""
        from grl_ppl.io.to_dict import identity

        return identity(self)

    def with_expert(
        self,
        opinions: ArrayLike | Mapping[Any, Any] | None = None,
        *,
        coupling: CouplingName | None = None,
        temperature: float | None = None,
    ) -> "Problem":
        """A copy with other opinions, coupling or temperature; what is not given is kept.

        `opinions` is (S, A) concentrations, or a mapping as under `opinions` in a problem file.
        A new coupling starts from its own default temperature.
        """
        from grl_ppl.model.expert import with_expert

        return with_expert(self, opinions, coupling, temperature)

    def with_unknown_rewards(
        self,
        mean: ArrayLike | None = None,
        sd: ArrayLike | None = None,
        *,
        noise: ArrayLike | None = None,
        dof: ArrayLike | None = None,
        ones: ArrayLike | None = None,
        zeros: ArrayLike | None = None,
        features: Mapping[str, Mapping[str, Any]] | None = None,
        truth: ArrayLike | None = None,
        costs: bool = False,
    ) -> "Problem":
        """A copy in which unknown rewards add to the known ones, in place of any earlier ones.

        Each array is a number, (S,) or (S, A). NaN leaves a pair out.

        Args:
            mean: the prior mean of a Gaussian reward's mean.
            sd: its prior standard deviation. Where that is 0, `mean` is simply known.
            noise: the standard deviation of one reward, needed to learn from rewards.
            dof: makes the noise unknown, and `noise` a guess that is worth this many rewards.
            ones: with `zeros`, the Beta prior of a reward that is 1 or 0.
            zeros: see `ones`.
            features: by name, each `{"values": array, "mean": …, "sd": …}` and optionally
                `"truth"`. The mean and the sd are the prior of its weight.
            truth: each pair's true mean, in the world to simulate.
            costs: whether all of these are costs.
        """
        from grl_ppl.model.unknown_rewards import with_unknown_rewards

        gaussian = {"mean": mean, "sd": sd, "noise": noise, "dof": dof}
        by_pair = gaussian | {"ones": ones, "zeros": zeros, "truth": truth}
        return with_unknown_rewards(self, by_pair, features or {}, costs=costs)

    def with_statements(self, statements: Sequence[Mapping[str, Any]]) -> "Problem":
        """A copy with these statements, each as in a problem file, in place of any earlier ones."""
        from grl_ppl.model.statements import with_statements

        return with_statements(self, statements)

    def with_choices(
        self, choices: Any = None, scale: float | Mapping[str, float] | None = None
    ) -> "Problem":
        """A copy with other recorded choices, or another scale; what is not given is kept.

        `choices` is a table of `state`, `action` and optionally `count`; or
        (S, A) counts; or counts by state and then by action. `scale` is a number, or a log-normal
        prior `{"median": …, "spread": …}`. A scale that was never given is inferred.
        """
        from grl_ppl.model.with_choices import with_choices

        return with_choices(self, choices, scale)

    def without_expert(self) -> "Problem":
        """A copy with no opinions, recorded choices or statements, but for the hard rules."""
        rules = tuple(statement for statement in self.statements if statement.kind == "never")
        return replace(self, opinions=np.zeros_like(self.opinions), statements=rules, choices=None)

    @property
    def available(self) -> Bools:
        """(S, A) the actions to choose among: those that are `permitted`, and not `trapping`."""
        return np.asarray(self.mdp.available)

    @cached_property
    def permitted(self) -> Bools:
        """(S, A) whether each action can be taken: it has transitions, and no rule forbids it."""
        permitted = np.array(self.mdp.possible)
        for statement in self.statements:
            if statement.kind == "never":
                permitted[statement.state, statement.these] = False
        return permitted

    @property
    def forbidden(self) -> Bools:
        """(S, A) the pairs that a hard rule forbids. A log may still hold their transitions."""
        return np.asarray(self.mdp.possible & ~self.permitted)

    @property
    def terminal(self) -> Bools:
        """(S,) the states in which an episode ends."""
        return np.asarray(~self.permitted.any(1))

    @property
    def traps(self) -> Bools:
        """(S,) the states worth minus infinity: at discount 1, every policy risks endless costs."""
        return np.asarray(~self.available.any(1) & ~self.terminal)

    @property
    def trapping(self) -> Bools:
        """(S, A) the permitted pairs that can lead to a trap, and so are worth minus infinity."""
        return self.permitted & ~self.available

    def require_actions(self, state: int, remedy: str) -> None:
        """Refuse to act in a state that has no action to choose."""
        if not self.available[state].any():
            kind = "terminal" if self.terminal[state] else "a trap: every action is worth -inf"
            raise InputError(f"state {self.states[state]!r} is {kind}. {remedy}")

    @cached_property
    def claims(self) -> tuple[Statement, ...]:
        """The statements that tilt the prior. A comparison with a forbidden action does not."""
        return tuple(
            each
            for each in self.statements
            if each.kind == "share" or (each.those and self.available[each.state, each.those[0]])
        )

    @property
    def has_choices(self) -> bool:
        """Whether any choice was recorded."""
        return bool(self.choices and self.choices.counts.any())

    @property
    def infers_scale(self) -> bool:
        """Whether the scale of the recorded choices is one of the unknowns."""
        return bool(self.choices and self.choices.spread and self.has_choices)

    @property
    def beyond_the_thesis(self) -> str:
        """The kinds of knowledge here that the thesis's couplings and constructions lack."""
        kinds = {
            "unknown rewards": self.unknown_rewards,
            "statements": self.claims,
            "recorded choices": self.choices,
        }
        return " or ".join(kind for kind, present in kinds.items() if present)

    @property
    def values_tilt(self) -> bool:
        """Whether an opinion or a statement about actions bears on anything unknown."""
        judged = self.has_expert or any(each.kind == "better" for each in self.claims)
        return judged and bool(self.unknown_rewards or (len(self.prior) and self.mdp.reward.any()))

    @property
    def advised(self) -> Bools:
        """(S,) the states with a choice of actions and an opinion about it."""
        return np.asarray(((self.opinions > 0).sum(1) > 1) & self.available.any(1))

    @property
    def mean_opinions(self) -> Floats:
        """(S, A) the probability that each available action is best; even without an opinion."""
        weights = np.where(self.advised[:, None], self.opinions, 1) * self.available
        total = weights.sum(1, keepdims=True)
        return np.asarray(weights / np.where(total > 0, total, 1))

    @property
    def has_expert(self) -> bool:
        """Whether any opinion bears on a choice."""
        return bool(self.advised.any())

    @property
    def has_decisions(self) -> bool:
        """Whether there are actions, and rewards by which to choose among them."""
        return bool(self.actions) and self.discount is not None

    @property
    def is_conjugate(self) -> bool:
        """Whether the posterior is the prior updated by the log, with no tilt."""
        uncertain = len(self.prior) or self.unknown_rewards or self.infers_scale
        about_rows = any(each.kind == "share" for each in self.claims)
        return not (self.values_tilt or about_rows or (self.has_choices and uncertain))

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """What each entry of θ is: `state`, `action` and `next_state`, or `shared` and `outcome`.

        The index holds the labels of the `parameter` axis, such as `s1,a1->s2` and `slip:holds`.
        """
        mdp = self.mdp
        own = np.flatnonzero((mdp.parameter != KNOWN) & (mdp.parameter < self.first_shared))
        triples = zip(mdp.state[own], mdp.action[own], mdp.next_state[own], strict=True)
        names = self.actions or (None,)
        entries: dict[str, tuple[str | None, ...]] = {}
        for s, a, n in triples:
            label = f"{self.describe(s, a)}->{self.states[n]}"
            entries[_unused(label, entries)] = self.states[s], names[a], self.states[n], None, None
        for row in self.shared:
            for outcome in row.outcomes:
                label = _unused(f"{row.name}:{outcome}", entries)
                entries[label] = None, None, None, row.name, outcome
        columns = ["state", "action", "next_state", "shared", "outcome"]
        index = pd.Index(list(entries), name="parameter", dtype=object)
        return pd.DataFrame(list(entries.values()), index, columns, dtype=object)

    @property
    def labels(self) -> list[str]:
        """The labels of the `parameter` axis."""
        return list(self.parameters.index)

    @cached_property
    def reward_labels(self) -> list[str]:
        """The labels of ρ: the Gaussian pairs, the Bernoulli pairs, and then the features."""
        families = self.unknown_rewards.families if self.unknown_rewards else ()
        own = [pair for f in families if not isinstance(f, Linear) for pair in f.pairs.tolist()]
        labels: dict[str, None] = {}
        for label in *(self.describe(*divmod(p, self.mdp.shape[1])) for p in own), *self.features:
            labels[_unused(label, labels)] = None
        return list(labels)

    @cached_property
    def ambiguity(self) -> Ambiguity | None:
        """None unless some transition is explained by several outcomes of a shared row."""
        return Ambiguity.of(self.mdp, self.rows, self.edge_keys) if self.shared else None

    @property
    def axes(self) -> Axes:
        """The names and the labels of the axes of an (S, A) array."""
        return {"state": self.states, "action": self.actions or 1}

    def put(self, section: dict[str, Any], state: int, action: int, entry: object) -> None:
        """Nest an entry under a pair's names, as a problem file does."""
        if self.actions:
            section.setdefault(self.states[state], {})[self.actions[action]] = entry
        else:
            section[self.states[state]] = entry

    @property
    def first_shared(self) -> int:
        """Where the shared rows start in θ."""
        return len(self.prior) - sum(len(row.outcomes) for row in self.shared)

    def describe(self, state: int, action: int) -> str:
        """A pair's label."""
        return self.states[state] + (f",{self.actions[action]}" if self.actions else "")

    @cached_property
    def _numbers(self) -> dict[str, dict[str, int]]:
        kinds = {"state": self.states, "action": self.actions}
        return {kind: {name: i for i, name in enumerate(names)} for kind, names in kinds.items()}

    def has(self, kind: Literal["state", "action"], label: str) -> bool:
        """Whether there is a state or an action of this name."""
        return label in self._numbers[kind]

    def number(self, kind: Literal["state", "action"], label: object) -> int:
        """The position of a state or an action. Labels are compared as text."""
        if kind == "action" and not self.actions and label is None:
            return 0
        if not self.has(kind, str(label)):
            raise InputError(unknown(kind, str(label), list(self._numbers[kind])))
        return self._numbers[kind][str(label)]

    @cached_property
    def edge_keys(self) -> Ints:
        """(E,) the position of each edge in a flat (S, A, S) array."""
        return np.asarray(self.mdp.pair * len(self.states) + self.mdp.next_state)

    def find_edges(self, state: Any, action: Any, next_state: Any) -> tuple[Ints, Ints]:
        """For transitions given by number: the first edge that explains each, and how many do."""
        keys = (state * self.mdp.shape[1] + action) * len(self.states) + next_state
        first = np.searchsorted(self.edge_keys, keys)
        return first, np.searchsorted(self.edge_keys, keys, side="right") - first

    def edges_of(self, state: int, action: int) -> slice:
        """The edges of a pair."""
        pair = state * self.mdp.shape[1] + action
        return slice(*self.mdp.first_edge[pair : pair + 2])

    def transitions(self, theta: ArrayLike) -> Floats:
        """θ (..., D) as dense transition probabilities (..., S, A, S)."""
        theta = along("theta", theta, "parameter", self.labels) if is_labelled(theta) else theta
        probability = self.mdp.probabilities(np.asarray(theta, float))
        states, actions = self.mdp.shape
        dense = np.zeros((*probability.shape[:-1], states, actions, states))
        np.add.at(dense, (..., self.mdp.state, self.mdp.action, self.mdp.next_state), probability)
        return dense

    def __repr__(self) -> str:
        return (
            f"<Problem {self.name}: {len(self.states)} states, {len(self.actions)} actions, "
            f"{self.rows.count} unknown rows, {self.advised.sum()} opinions>"
        )


def require_problem(given: object) -> None:
    """A name or a path in place of a problem is a natural first mistake."""
    if not isinstance(given, Problem):
        raise InputError(f"problem is {given!r:.60}. Give a Problem, such as load_problem returns.")


def remembered[T](function: Callable[[Problem], T]) -> Callable[[Problem], T]:
    """Compute something once for each problem, and forget it with the problem."""
    results: WeakKeyDictionary[Problem, T] = WeakKeyDictionary()

    @wraps(function)
    def wrapper(problem: Problem) -> T:
        if problem not in results:
            results[problem] = function(problem)
        return results[problem]

    return wrapper


def _unused(label: str, taken: Mapping[str, object]) -> str:
    """Names that contain the separators can make two labels alike."""
    while label in taken:
        label += "'"
    return label
