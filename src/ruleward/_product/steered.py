"""A world's model as a never-ending task sees it through the `Steering` wrapper."""

from dataclasses import replace

import numpy as np

from ruleward._arrays import indices, offsets_of
from ruleward._errors import NotExactError
from ruleward._extract.known_world import KnownWorld, past_the_limit
from ruleward._mdp.sparse import MDP, Events
from ruleward._spec.logic.labels import Labels
from ruleward._spec.machines.forks import signals


def steered(world: KnownWorld, branching: int) -> KnownWorld:
    """Return the world with `branching` copies of each action, and with signals in its labels.

    Of n actions and m events, copy j has the actions ``a + n * j`` and the events ``e + m * j``.
    """
    if world.unfollowed:
        raise past_the_limit(world, "A never-ending task", endless=True)
    if world.cut:
        raise NotExactError(
            "its state counts the steps up to its own time limit, and a never-ending task is about "
            'the infinite run. Leave the counter out, as in explore={"ignore": ["step_count"]}'
        )
    model, mdp, events = world.model, world.model.mdp, world.model.events
    way, choice = np.divmod(np.arange(branching * mdp.n_choices), mdp.n_choices)
    order = np.argsort(mdp.choice_states()[choice], kind="stable")
    way, choice = way[order], choice[order]
    outcomes, sizes = mdp.outcomes_of(choice), np.diff(mdp.first_outcome)[choice]
    copies = MDP(
        indices(mdp.first_choice * branching),
        offsets_of(sizes),
        mdp.successor[outcomes],
        mdp.probability[outcomes],
    )
    numbers: dict[Labels, int] = {}
    label = [
        numbers.setdefault(events.labels(event) | signals(j, ended=ended), len(numbers))
        for j in range(branching)
        for event, ended in enumerate(events.ended.tolist())
    ]
    reward, ended = np.tile(events.reward, branching), np.tile(events.ended, branching)
    model = replace(
        model,
        mdp=copies,
        n_actions=model.n_actions * branching,
        action=indices(model.action[choice] + model.n_actions * way),
        event=indices(model.event[outcomes] + len(events.reward) * way.repeat(sizes)),
        events=Events(reward, ended, indices(label), tuple(numbers)),
    )
    return replace(world, model=model)
