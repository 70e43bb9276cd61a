"""The compiled loop round the updates of `td`. It simulates the world from its arrays."""

from typing import NamedTuple

import numpy as np
from numpy import uint64 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Floats, Indices, Integers, Levels, Mask
from ruleward._jit import inlined, kernel
from ruleward._learn.td.updates import (
    EPISODES,
    SARSA,
    STEPS,
    VIOLATIONS,
    Dual,
    Moves,
    TDRule,
    bootstrap,
    charge,
    dual_ascent,
    epsilon_greedy,
    is_trial,
    max_q,
    never_ending_terms,
    note_move,
    rate_at,
    td_update,
    update_levels,
)
from ruleward._mdp import draws
from ruleward._mdp.sparse import MDP

PAUSED, NEEDS_CONFIG, NEGATIVE_COUNTER, ENDLESS = range(4)  # Why `train` returned.
STATE, CONFIG, ACTION, LENGTH, VIOLATED, EVENT, LEVEL = range(7)  # Indices of `Progress.cursor`.

_draw, _draw_start = inlined(draws.draw), inlined(draws.draw_start)
_draw_task = inlined(draws.draw_task)


class Tables(NamedTuple):
    """The specification's `TransitionTable`, and which configurations are replayed beside each.

    Attributes:
        successor: (configurations, events). The next configuration; -1 if the episode ends, and -2
            if a counter would become negative.
        reward: (configurations, events). What the agent is paid.
        violated: (configurations, events). Whether a rule is violated after the step.
        group: (configurations,). A row of `counterfactuals`, or -1 if it is not prepared yet.
        counterfactuals: (groups, replays). The configurations in which each step is replayed.
    """

    successor: Indices
    reward: Floats
    violated: Mask
    group: Indices
    counterfactuals: Indices


class Budget(NamedTuple):
    """A budget shield's levels.

    Attributes:
        next_level: (configurations * states, actions, levels). As in `Permissions`.
        rows: (configurations * states, levels). The row of Q for each pair at each level.
        first_levels: (tasks,). The level at which an episode starts.
    """

    next_level: Levels
    rows: Indices
    first_levels: Indices


class Forever(NamedTuple):
    """What a never-ending task adds to `Tables`.

    Attributes:
        accepting: (configurations, events). Whether the step accepts.
        for_ever: (configurations, events). Whether it ends the episode, accepted for ever.
        branching: How many copies there are of the world's actions and events, as in `steered`.
    """

    accepting: Mask
    for_ever: Mask
    branching: int


class Episodes(NamedTuple):
    """How episodes start and are cut.

    Attributes:
        states: (starts,). The world's start states.
        configs: (tasks * starts,). The row of the table in which each begins.
        violated: (tasks * starts,). Whether a rule is violated there.
        thresholds: As `draw_start` takes them.
        max_steps: The step at which an episode is cut, or -1.
        endless: Whether getting there is an error, as it is no real time limit.
    """

    states: Indices
    configs: Indices
    violated: Mask
    thresholds: Floats
    max_steps: int
    endless: bool


class Progress(NamedTuple):
    """All that the loop changes besides Q, so that it can stop and go on at any step.

    Attributes:
        cursor: (7,). The running episode. STATE is -1 between episodes, and ACTION is -1 unless
            SARSA has chosen the next one already.
        counts: (3,). The steps, the finished episodes, and the episodes with a violation.
        rewards: (more than the episodes,). Each finished episode's total, then the running one's.
        lengths: (more than the episodes,). Each finished episode's steps.
    """

    cursor: Integers
    counts: Integers
    rewards: Floats
    lengths: Integers


@kernel
def train(
    world: tuple[MDP, Indices, Indices],
    tables: Tables,
    budget: Budget | None,
    dual: Dual | None,
    forever: Forever | None,
    alias: Indices | None,
    replaced: Indices | None,
    episodes: Episodes,
    rule: TDRule,
    q: Floats,
    moves: Moves | None,
    progress: Progress,
    world_rng: np.random.Generator,
    task_rng: np.random.Generator | None,
    rng: np.random.Generator,
    last_step: int,
    last_episode: int,
) -> int:
    """Learn until a count is reached or Python must help; return which, from PAUSED to ENDLESS.

    Args:
        world: Its MDP, each choice's action (choices,), and each outcome's event (outcomes,).
        tables: What each event does to each configuration.
        budget: The levels of a budget shield, if any. None compiles a loop without them.
        dual: The Lagrangian learner's multiplier, which is updated. Likewise.
        forever: The accepting steps of a never-ending task. Likewise.
        alias: (configurations * states,). The pair whose rows of Q each uses, as they look alike.
            Likewise.
        replaced: (configurations * states, levels, actions). The action that a shield takes for
            each one asked for, where Q cannot tell what it allows. Likewise.
        episodes: How episodes start and are cut.
        rule: The algorithm.
        q: (configurations * states, actions). The action values, which are updated. State s in
            configuration c has the row ``c * states + s``, or under a budget one for each level.
        moves: What each action of `q` has been seen to do. None compiles a loop without it.
        progress: Where the loop stands, which is updated.
        world_rng: Draws the starts and the outcomes.
        task_rng: Draws among several tasks. None, where there is one task and one start, compiles
            a loop without either draw, in far less time.
        rng: Draws the actions.
        last_step: The step count at which to pause.
        last_episode: The episode count at which to pause.
    """
    (first_choice, first_outcome, successor, probability), actions, events = world
    next_config, step_reward, violates, group, counterfactuals = tables
    cursor, counts, rewards, lengths = progress
    algorithm, gamma = rule.algorithm, rule.gamma
    n_states, n_actions, status = len(first_choice) - 1, q.shape[1], PAUSED
    all_actions = len(actions) == n_states * n_actions
    state, config, action, length = cursor[STATE], cursor[CONFIG], cursor[ACTION], cursor[LENGTH]
    step, episode, violated = counts[STEPS], counts[EPISODES], cursor[VIOLATED] != 0
    level = cursor[LEVEL]
    total, schedules_end = rewards[episode], int(max(rule.alpha[2], rule.epsilon[2]))
    alpha, epsilon = rate_at(rule.alpha, step), rate_at(rule.epsilon, step)
    while step < last_step and episode < last_episode:
        if state < 0:
            start = task = 0
            if task_rng is not None:
                start = _draw_start(len(episodes.states), episodes.thresholds, world_rng)
                task = _draw_task(len(episodes.configs) // len(episodes.states), task_rng)
            state, start = episodes.states[start], start + task * len(episodes.states)
            config, action = episodes.configs[start], -1
            length, total, violated = 0, 0.0, episodes.violated[start]
            counts[VIOLATIONS] += violated
            if budget is not None:
                level = budget.first_levels[task]
            if dual is not None:
                charge(dual, 0.0, violated)
        own_group = group[index(config)]
        if own_group < 0:
            status = NEEDS_CONFIG
            break
        if step <= schedules_end:
            alpha, epsilon = rate_at(rule.alpha, step), rate_at(rule.epsilon, step)
        pair = config * n_states + state
        row = pair if alias is None else alias[pair]
        if budget is not None:
            row = budget.rows[pair, level]
        if action < 0:
            greedy = dual is not None and is_trial(episode)
            action = epsilon_greedy(q, row, 0.0 if greedy else epsilon, rng.random())

        asked = action
        if replaced is not None:
            action = replaced[pair, 0 if budget is None else level, asked]
        choice = state * n_actions + action
        if not all_actions:  # The action is among the state's, since the others are at -inf.
            choice = first_choice[index(state)]
            while actions[index(choice)] != action:
                choice += 1
        first, end = first_outcome[index(choice)], first_outcome[index(choice + 1)]
        at = _draw(probability, np.uint32(first), np.uint32(end - 1), world_rng.random())
        reached, event = successor[index(at)], index(events[index(at)])
        after, reward = next_config[index(config), event], step_reward[index(config), event]
        if after < -1:  # The step is left untaken, and Python raises the error.
            status, cursor[EVENT] = NEGATIVE_COUNTER, event
            break

        first_violation, price = violates[index(config), event] and not violated, 0.0
        if dual is not None:  # Replays share the rules' states, and so this price too.
            price = charge(dual, 0.0 if dual.on_risk else dual.costs[event], first_violation)
        next_value, next_action, next_level = 0.0, -1, 0
        next_pair = max(after, 0) * n_states + reached
        next_row = next_pair if alias is None else alias[next_pair]
        if budget is not None:
            next_level = budget.next_level[pair, action, level]
            next_row = budget.rows[next_pair, next_level]
        if after >= 0:
            if algorithm == SARSA:
                next_action = epsilon_greedy(q, next_row, epsilon, rng.random())
            next_value = bootstrap(q, next_row, algorithm, epsilon, next_action)
        sequel, discount, ways = 0.0, gamma, 1
        if forever is not None:
            accepting, for_ever, ways = forever
            sequel, discount = never_ending_terms(
                accepting[config, event], for_ever[config, event], gamma
            )
        paid = reward - price + sequel
        td_update(q, row, asked, paid, next_value, discount, alpha)
        if moves is not None:
            note_move(moves, row, asked, after >= 0 and next_row == row and paid == -price)
        if budget is not None:
            update_levels(
                q,
                moves,
                budget.rows[pair],
                budget.rows[next_pair],
                budget.next_level[pair, action],
                (action, paid, after < 0, paid == -price),
                (algorithm, discount, alpha, epsilon),
                level,
            )
        # Counterfactual experience (CRM, Toro Icarte et al. 2022): the world's step does not depend
        # on the task's state, so it is a valid sample for each of the others too.
        for way in range(ways):  # Nor does it depend on how a never-ending task is steered.
            if forever is not None:
                n_own, m_own = n_actions // ways, next_config.shape[1] // ways
                action = action % n_own + n_own * way
                event = index(np.int64(event) % m_own + m_own * way)
            for k in range(counterfactuals.shape[1]):
                other = counterfactuals[index(own_group), index(k)]
                other_after = next_config[index(other), event]
                if other == config or other_after < -1:
                    continue
                pair, paid = other * n_states + state, step_reward[index(other), event] - price
                if forever is not None:
                    sequel, discount = never_ending_terms(
                        forever.accepting[other, event], forever.for_ever[other, event], gamma
                    )
                    paid += sequel
                if budget is None:
                    if replaced is not None and replaced[pair, 0, action] != action:
                        continue
                    next_pair = max(other_after, 0) * n_states + reached
                    row = pair if alias is None else alias[pair]
                    next_row = next_pair if alias is None else alias[next_pair]
                    next_value = max_q(q, next_row) if other_after >= 0 else 0.0
                    td_update(q, row, action, paid, next_value, discount, alpha)
                    if moves is not None:
                        stayed = other_after >= 0 and next_row == row
                        note_move(moves, row, action, stayed and paid == -price)
                else:
                    update_levels(
                        q,
                        moves,
                        budget.rows[pair],
                        budget.rows[max(other_after, 0) * n_states + reached],
                        budget.next_level[pair, action],
                        (action, paid, other_after < 0, paid == -price),
                        (algorithm, discount, alpha, epsilon),
                        -1,
                    )

        if first_violation:
            counts[VIOLATIONS] += 1
            violated = True
        state, config, action, level = reached, after, next_action, next_level
        step, length, total = step + 1, length + 1, total + reward
        if after < 0 or length == episodes.max_steps:
            if after >= 0 and episodes.endless:
                status = ENDLESS
                break
            rewards[episode], lengths[episode] = total, length
            if dual is not None:
                dual_ascent(dual, episode)
            state, episode = -1, episode + 1
    cursor[STATE], cursor[CONFIG], cursor[ACTION], cursor[LENGTH] = state, config, action, length
    counts[STEPS], counts[EPISODES] = step, episode
    cursor[VIOLATED], cursor[LEVEL], rewards[episode] = violated, level, total
    return status
