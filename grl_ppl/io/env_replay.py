"""Playing an environment, to see whether it does what a transition table says.

The walk heads for the outcomes that it has seen least, and then makes its episodes last. One
outcome that the table lacks is a departure. So are frequencies that a Dirichlet around the table
predicts far better than the table does: that likelihood ratio is a martingale however the actions
are chosen, so Ville's inequality bounds the false alarms.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

type Outcome = tuple[int, float, bool]
"""A next state, a reward, and whether the episode terminates."""

RESETS = 1000
STEPS, MOST_ROUNDS = 10_000, 30
"""The walk goes on in rounds of so many steps, until it has met every outcome."""
PRECISION = 30
"""Of the Dirichlet around each row."""
FALSE_ALARMS = 1e-7


class EnvTable(NamedTuple):
    """States and actions are in the environment's own numbers."""

    states: range
    actions: range
    moves: dict[int, dict[int, dict[Outcome, float]]]
    """By state and available action, the probability of each outcome."""
    start: dict[int, float]
    """Empty if the environment does not say."""
    step_limit: int | None


class DepartureError(Exception):
    """What an environment does that a table does not say."""


def _log_ratio(seen: Mapping[Any, int], row: Mapping[Any, float]) -> float:
    """How much likelier some counts are under the Dirichlet around a row than under the row."""
    total = sum(row.values())
    ratio = math.lgamma(PRECISION) - math.lgamma(PRECISION + sum(seen.values()))
    for outcome, count in seen.items():
        if not (p := row.get(outcome, 0) / total):
            return math.inf
        ratio += math.lgamma(PRECISION * p + count) - math.lgamma(PRECISION * p)
        ratio -= count * math.log(p)
    return ratio


def replayed_start(env: Any, stated: dict[int, float]) -> dict[int, float]:
    """The stated start if `reset` bears it out, or else the one state that `reset` gives."""
    seen = Counter(int(env.reset(seed=None if i else 0)[0]) for i in range(RESETS))
    if stated and _log_ratio(seen, stated) < -math.log(FALSE_ALARMS):
        return stated
    if len(seen) > 1:
        raise DepartureError("its start is random, and not as initial_state_distrib says")
    return dict.fromkeys(seen, 1.0)


class _Walk:
    def __init__(self, env: Any, table: EnvTable, action_mask: bool) -> None:
        self.env, self.table, self.reads_masks = env, table, action_mask
        self.seen: dict[tuple[int, int], Counter[Outcome]] = defaultdict(Counter)
        self.masks: dict[int, list[bool]] = {}
        self.interest = {state: dict.fromkeys(acts, 1.0) for state, acts in table.moves.items()}
        self.cut_at: set[int] = set()
        self.longest = 0
        """The most steps after which an episode went on."""

    def play(self, steps: int, *, curious: bool) -> None:
        """Real-time dynamic programming, for what is new or else for staying alive."""
        moves, longest = self.table.moves, 100 + 2 * len(self.table.states) if curious else steps
        q = self.interest if curious else {s: dict.fromkeys(acts, 1.0) for s, acts in moves.items()}
        value = {state: max(by_action.values(), default=0) for state, by_action in q.items()}
        age, state, info = 0, 0, dict[str, Any]()
        for _ in range(steps):
            if not age:
                observation, info = self.env.reset()
                first = state = int(observation)
            if not (offered := self._offered(state, info)):
                age = 0
                continue
            action = max(offered, key=q[state].__getitem__)
            observation, reward, terminated, truncated, info = self.env.step(action)
            self._count(state, action, (int(observation), float(reward), bool(terminated)))
            new = ahead = 0.0
            for outcome, probability in moves[state][action].items():
                new += curious * probability / (1 + self.seen[state, action][outcome]) ** 2
                ahead += probability * (curious * value[first] if outcome[2] else value[outcome[0]])
            q[state][action] = max(new, (0.95 if curious else 0.999) * ahead)
            value[state] = max(q[state][each] for each in offered)
            state, age = int(observation), age + 1
            if truncated and not terminated:
                self.cut_at.add(age)
            elif not terminated:
                self.longest = max(self.longest, age)
            age *= not (terminated or truncated or age == longest)

    def _offered(self, state: int, info: Mapping[str, Any]) -> list[int]:
        if self.reads_masks and "action_mask" in info:
            mask = list(map(bool, info["action_mask"]))
            if self.masks.setdefault(state, mask) != mask:
                raise DepartureError(f"the action mask of state {state} changes over time")
        return self.permitted(state)

    def permitted(self, state: int) -> list[int]:
        mask, first = self.masks.get(state), self.table.actions.start
        return [action for action in self.table.moves[state] if not mask or mask[action - first]]

    def unmet(self) -> int:
        """How many outcomes can follow the start, and have not been seen."""
        ahead, reached, unmet = list(self.table.start), set(self.table.start), 0
        for state in ahead:
            for action in self.permitted(state):
                row = self.table.moves[state][action]
                unmet += len(row) - len(self.seen.get((state, action), ()))
                ahead += (new := {outcome[0] for outcome in row if not outcome[2]} - reached)
                reached |= new
        return unmet

    def _count(self, state: int, action: int, found: Outcome) -> None:
        row = self.table.moves[state][action]
        alike = (
            listed
            for listed in row
            if listed[::2] == found[::2] and math.isclose(listed[1], found[1], rel_tol=1e-6)
        )
        if (outcome := found if found in row else next(alike, None)) is None:
            raise DepartureError(
                f"action {action} in state {state} led to state {found[0]} with the reward "
                f"{found[1]:g}{' and terminated' * found[2]}, which the table does not list"
            )
        self.seen[state, action][outcome] += 1


def replayed(env: Any, table: EnvTable, *, action_mask: bool, in_full: bool) -> EnvTable:
    """The table, with the action masks and the step limit that playing shows.

    With `in_full`, an outcome that could not be met counts as a departure.
    """
    walk, moves = _Walk(env, table, action_mask), table.moves
    for _ in range(MOST_ROUNDS):
        walk.play(STEPS, curious=True)
        if not walk.unmet():
            break
    walk.play(STEPS // 4, curious=False)

    ratios = {(s, a): _log_ratio(seen, moves[s][a]) for (s, a), seen in walk.seen.items()}
    state, action = worst = max(ratios, key=ratios.__getitem__)
    pairs = sum(map(len, moves.values()))
    if max(sum(ratios.values()), ratios[worst] - math.log(pairs)) > -math.log(FALSE_ALARMS / 2):
        raise DepartureError(
            f"the outcomes of action {action} in state {state} do not have the table's frequencies"
        )
    if in_full and (unmet := walk.unmet()):
        raise DepartureError(f"what it makes of {unmet:,} rare transitions could not be checked")
    if walk.cut_at and max(*walk.cut_at, walk.longest + 1) > min(walk.cut_at):
        raise DepartureError("it truncates episodes, and not after a fixed number of steps")
    limit = table.step_limit if (table.step_limit or 0) > walk.longest else None
    moves = {state: {a: moves[state][a] for a in walk.permitted(state)} for state in moves}
    return table._replace(moves=moves, step_limit=min(walk.cut_at, default=limit))
