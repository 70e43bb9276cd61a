"""The model-based learner's plan for a never-ending task: the best acceptance in its own counts."""

import numpy as np

from ruleward._arrays import Floats, Mask, indices, offsets_of
from ruleward._learn.model_based.experience import Experience
from ruleward._learn.model_based.planning import EmpiricalModel
from ruleward._mdp.sparse import MDP
from ruleward._product.acceptance import accepting_in
from ruleward._solvers.bounds import Precision
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.payoff import Payoff, process_of
from ruleward._solvers.undiscounted import best_undiscounted


def patrol_values(seen: Experience, model: EmpiricalModel, accepting: Mask, won: Mask) -> Floats:
    """Return action values, (states, configurations, actions), that are 1 for the plan's action.

    A discount would accept a rare risk to save time, and a risk that recurs is certain to strike.
    So the empirical model is solved exactly, with an untried action counting as a loss.

    Args:
        seen: The counts.
        model: The same with the task and the rules.
        accepting: (configurations, label sets). Whether the step accepts.
        won: Likewise, whether it ends the episode accepted.
    """
    allowed = model.allowed[: len(seen.states)]
    n_states, n_configs, n_actions = allowed.shape
    state, action, successor, label, ended = (
        np.array(list(seen.outcomes), np.int64).reshape(-1, 5).T
    )
    counts, pair = seen.count[: len(state)], state * n_actions + action
    chance = counts / np.bincount(pair, counts)[pair]
    at, config = np.nonzero(allowed[state, :, action])
    after = model.next_config[model.after_action[state[at], config, action[at]], label[at]]
    choice = (state[at] * n_configs + config) * n_actions + action[at]
    lost = np.flatnonzero(np.bincount(choice, minlength=allowed.size) == 0)
    order = np.argsort(np.append(choice, lost), kind="stable")

    def with_losses(values: object, loss: float) -> Floats:
        return np.append(np.asarray(values), np.full(len(lost), loss))[order]

    reached = np.where((after < 0) | (ended[at] > 0), -1, successor[at] * n_configs + after)
    mdp = MDP(
        indices(np.arange(n_states * n_configs + 1) * n_actions),
        offsets_of(np.bincount(np.append(choice, lost), minlength=allowed.size)),
        indices(with_losses(reached, -1)),
        with_losses(chance[at], 1.0),
    )
    event = indices(with_losses(config * accepting.shape[1] + label[at], accepting.size))

    def paying(steps: Mask) -> DecisionProcess:
        payoff = Payoff(np.append(steps, 0.0), np.zeros(steps.size + 1, np.bool_), 0.0)
        every = np.ones(allowed.size, np.bool_)
        return process_of(mdp, event, payoff, every, np.zeros(0), 0.0).from_everywhere()

    components = accepting_in(paying(accepting))
    heading = best_undiscounted(components.settled(paying(won), 1.0), Precision(1e-9)).choice
    q = np.zeros(allowed.size)
    q[np.where(components.choice >= 0, components.choice, heading)] = 1.0
    return np.where(allowed, q.reshape(allowed.shape), -np.inf)
