"""The model-based learner on a world that is simulated from its arrays.

The arrays only stand in for ``env.step``: the learner sees the outcomes that are drawn, and no
probability. Whatever is met for the first time goes back to Python, and through the same code as
when stepping, so a built-in world gives the same agent either way.
"""

from typing import NamedTuple

import numpy as np

from ruleward._arrays import Floats, Indices, Integers, Mask, indices, with_room
from ruleward._envs.binding import Binding
from ruleward._interrupts import uninterrupted
from ruleward._jit import inlined, interpreted, kernel
from ruleward._learn.knowledge import Knowledge
from ruleward._learn.loop import endless_training
from ruleward._learn.model_based import acting
from ruleward._learn.model_based.planner_loop import ModelBasedLoop
from ruleward._learn.td.td_compiled import episodes_of
from ruleward._learn.td.td_kernel import Episodes, Progress
from ruleward._learn.td.updates import EPISODES, STEPS, VIOLATIONS
from ruleward._mdp import draws
from ruleward._mdp.sparse import MDP
from ruleward._product.transitions import TransitionTable
from ruleward._spec.memories.specification import Transition

_PAUSED, _NEW_PLACE, _NEW_OUTCOME, _NEGATIVE, _ENDLESS = range(5)  # Why `_run` returned.
_STATE, _ROW, _LEVEL, _LENGTH, _VIOLATED, _LEFT, _ACTION, _OUTCOME = range(8)  # In the cursor.
_STEPS_PER_CALL = 20_000

_Rngs = tuple[np.random.Generator, np.random.Generator, np.random.Generator]

_draw, _draw_start = inlined(draws.draw), inlined(draws.draw_start)
_draw_task = inlined(draws.draw_task)


class _Known(NamedTuple):
    """The learner's numbers for the parts of the world's model; -1 for what it has not met.

    Attributes:
        state: (states,). For each state in which it has acted.
        config: (rows, levels). For each row of the table at each level of a budget.
        outcome: (outcomes, ways of steering). For each outcome.
        first_levels: (tasks,). The level at which an episode starts.
    """

    state: Integers
    config: Integers
    outcome: Indices
    first_levels: Indices


class CompiledModelBasedLoop(ModelBasedLoop):
    """Runs the steps that bring nothing new in a kernel."""

    compiled = True

    def __init__(self, knowledge: Knowledge, binding: Binding, by_episodes: bool) -> None:
        super().__init__(knowledge, binding, by_episodes)
        spec, model = binding.spec, binding.world.model
        self._table = TransitionTable(spec.without_budget, binding.world)
        self._episodes = episodes_of(self._table, binding.time_limit, endless=self._endless)
        self._known = _Known(
            np.full(model.n_states, -1, np.int64),
            np.full((len(self._table.configs), spec.n_levels), -1, np.int64),
            np.full((len(model.event), spec.branching), -1, np.int32),
            indices(spec.first_levels),
        )
        self._cursor = np.full(8, -1, np.int64)
        self._rngs = np.random.default_rng(self._world_seed), draws.task_generator(self._world_seed)

    def run(self, last_step: int, last_episode: int) -> None:
        """Learn until the history holds that many steps or that many episodes."""
        history, table, model = self._knowledge.history, self._table, self._table.model
        while history.steps < last_step and history.episodes < last_episode:
            counts = (
                min(last_step, history.steps + _STEPS_PER_CALL),
                min(last_episode, history.make_room()),
            )
            if self._cursor[_STATE] < 0 and not self._learnt.configs:
                self._start_in_python()
            with uninterrupted():
                status = _run(
                    (model.mdp, model.action, model.event, model.events.reward),
                    (table.successor, table.reward, table.violated),
                    self._known,
                    self._episodes,
                    (self._mind, self._tuning),
                    Progress(self._cursor, history.counts, history.rewards, history.lengths),
                    (*self._rngs, self._knowledge.rng),
                    counts,
                )
                if status == _NEW_OUTCOME:
                    self._meet_outcome(*self._cursor[_LEFT:].tolist())
            if status == _NEW_PLACE:
                self._meet_place(*self._cursor[:_LENGTH].tolist())
            elif status == _NEGATIVE:
                table.raise_negative(self._cursor[_ROW], model.event[self._cursor[_OUTCOME]])
            elif status == _ENDLESS:
                raise endless_training()

    def _start_in_python(self) -> None:
        """Draw the first start, as there is no plan to call the kernel with until one is met."""
        history, rngs = self._knowledge.history, (*self._rngs, self._knowledge.rng)
        progress = Progress(self._cursor, history.counts, history.rewards, history.lengths)
        interpreted(_begin)(self._known, self._episodes, self._thought, progress, rngs)
        self._meet_place(*self._cursor[:_LENGTH].tolist())

    def _meet_place(self, state: int, row: int, level: int) -> None:
        table, known = self._table, self._known
        table.fill(row)
        self._known = known = known._replace(config=with_room(known.config, len(table.configs), -1))
        config = self._binding.spec.at_level(table.configs[row], level)
        offered = table.model.available[state] if self._masks else None
        known.state[state], known.config[row, level] = self._arrive(
            self._binding.source.observe(state), config, offered
        )

    def _meet_outcome(self, state: int, action: int, outcome: int) -> None:
        model = self._table.model
        events, event = model.events, model.event[outcome]
        obs = self._binding.source.observe(int(model.mdp.successor[outcome]))
        reward = float(events.reward[event])
        step = Transition(None, action, obs, reward, events.ended[event], events.labels(event))
        self._known.outcome[outcome] = self._count(int(self._known.state[state]), step)


@inlined
def _begin(
    known: _Known, episodes: Episodes, thought: Floats, progress: Progress, rngs: _Rngs
) -> None:
    """Start an episode. `thought` is a `Mind.state`, and the rest are as in `_run`."""
    (cursor, counts, rewards, _), (world_rng, task_rng, rng) = progress, rngs
    start = _draw_start(len(episodes.states), episodes.thresholds, world_rng)
    task = _draw_task(len(known.first_levels), task_rng)
    cursor[_STATE], start = episodes.states[start], start + task * len(episodes.states)
    cursor[_ROW], cursor[_LEVEL] = episodes.configs[start], known.first_levels[task]
    cursor[_LENGTH], cursor[_VIOLATED] = 0, episodes.violated[start]
    counts[VIOLATIONS] += episodes.violated[start]
    rewards[counts[EPISODES]] = 0.0
    thought[acting.URGE], thought[acting.TIES] = 1.0, rng.random()


@kernel
def _run(
    world: tuple[MDP, Indices, Indices, Floats],
    table: tuple[Indices, Floats, Mask],
    known: _Known,
    episodes: Episodes,
    learner: tuple[acting.Mind, acting.Tuning],
    progress: Progress,
    rngs: _Rngs,
    last: tuple[int, int],
) -> int:
    """Take steps until a count is reached or Python must help; return which.

    Args:
        world: Its MDP, each choice's action, each outcome's event, and each event's reward.
        table: The next row, the reward and the violation, each (rows, events).
        known: What the learner has met.
        episodes: How episodes start and are cut.
        learner: Its plan, whose values and counts are updated, and its constants.
        progress: Where the loop stands, which is updated.
        rngs: The generators of the world, of the tasks and of the learner.
        last: The counts of steps and of episodes at which to pause.
    """
    (first_choice, first_outcome, successor, probability), actions, events, world_reward = world
    (next_row, step_reward, violates), (mind, tuning) = table, learner
    (cursor, counts, rewards, lengths), (world_rng, _, rng) = progress, rngs
    while counts[STEPS] < last[0] and counts[EPISODES] < last[1]:
        if cursor[_STATE] < 0:
            _begin(known, episodes, mind.state, progress, rngs)
        state, row, level = cursor[_STATE], cursor[_ROW], cursor[_LEVEL]
        seen, config = known.state[state], known.config[row, level]
        if seen < 0 or config < 0:
            return _NEW_PLACE
        action = acting.choose(mind, tuning, counts[STEPS], seen, config, rng)
        choice = first_choice[state]
        while actions[choice] != action:
            choice += 1
        at = _draw(
            probability, first_outcome[choice], first_outcome[choice + 1] - 1, world_rng.random()
        )
        event, after = events[at], next_row[row, events[at]]
        cursor[_LEFT], cursor[_ACTION], cursor[_OUTCOME] = state, action, at
        if after < -1:
            return _NEGATIVE
        if violates[row, event] and not cursor[_VIOLATED]:
            cursor[_VIOLATED], counts[VIOLATIONS] = 1, counts[VIOLATIONS] + 1
        # The levels of one configuration have consecutive numbers.
        cursor[_LEVEL] = level + mind.model.spent[seen, config, action] - config
        cursor[_STATE], cursor[_ROW], cursor[_LENGTH] = successor[at], after, cursor[_LENGTH] + 1
        rewards[counts[EPISODES]] += step_reward[row, event]
        counts[STEPS] += 1
        if after < 0 or cursor[_LENGTH] == episodes.max_steps:
            if after >= 0 and episodes.endless:
                return _ENDLESS
            lengths[counts[EPISODES]], cursor[_STATE] = cursor[_LENGTH], -1
            counts[EPISODES] += 1
        if known.outcome[at, 0] < 0:
            return _NEW_OUTCOME
        for outcome in known.outcome[at]:
            mind.model.counts[outcome] += 1
            mind.model.reward_sum[outcome] += world_reward[event]
    return _PAUSED
