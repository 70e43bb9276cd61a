"""The hierarchical learner's two loops, and how they find options in the task's machine."""

from typing import Any

import numpy as np

from ruleward._arrays import Array, Indices, Mask, indices
from ruleward._envs.binding import Binding
from ruleward._errors import InputError
from ruleward._extract.gym.keys import key_of
from ruleward._interrupts import uninterrupted
from ruleward._learn.agent_state import AgentState
from ruleward._learn.episodes import NEEDS_OUTCOME, NEEDS_ROW
from ruleward._learn.hrm import hrm_kernel
from ruleward._learn.hrm.options import Options
from ruleward._learn.loop import Loop, forbid
from ruleward._learn.simulated import SimulatedEpisodes
from ruleward._learn.stepping_loop import SteppingLoop
from ruleward._learn.td import updates
from ruleward._learn.td.td_compiled import ROWS_PER_STATE
from ruleward._limits import limits
from ruleward._spec.logic.labels import Labels
from ruleward._spec.memories.counterfactual import Alternatives
from ruleward._spec.memories.specification import Config, Move

_UPDATES_PER_CALL = 2_000_000  # Ctrl-C waits for the kernel, so each call is kept short.


def check_hierarchical(binding: Binding) -> None:
    """Refuse what has no options, or would multiply them without end."""
    spec = binding.spec
    if spec.task is None:
        raise InputError("hierarchical takes its options from a task, and there is none here.")
    for present, name in (
        (spec.forever, "a never-ending task"),
        (spec.task.machine.counters, "a task with counters"),
        (spec.clock, "the clock"),
        (binding.shield and binding.partially_observed, "a shield where states look alike"),
    ):
        if present:
            raise InputError(f"hierarchical does not work with {name}. Use q_learning or learn.")
    if spec.shield_memory:
        raise InputError(
            "hierarchical does not work with a budget shield, the default above max_risk=0. "
            'Pass shield="mask" (in a file, under [safety]), or use q_learning or learn.'
        )


class _OptionsLoop(Loop):
    """Keeps the options in step with the label sets met so far.

    An edge becomes an option once some label set that has been met would take it. A translated
    formula has many edges that no world takes, such as for being in two places at once.
    """

    def __init__(self, agent: AgentState, binding: Binding, by_episodes: bool) -> None:
        super().__init__(agent, binding, by_episodes)
        self._check_replayable("The hierarchical learner")
        if agent.options is None:
            agent.options = Options.empty(agent.spaces.n_actions)
        self._options = agent.options
        self._td = agent.settings.td_rule()
        spec = binding.spec
        assert spec.task is not None
        # A state of the earlier task may have the number that this one gives to DONE or FAIL.
        sizes = [each.size or 0 for each in spec.fields]
        done = len(spec.task.machine.states)
        n_shown = len(spec.without_hidden.fields)
        if all(len(config) == n_shown for config in self._options.configs):
            # It may have learnt without this shield, and so without what that remembers.
            numbered = self._options.configs.items()
            self._options.configs = {spec.completed(config): n for config, n in numbered}
        for config in self._options.configs:
            fits = len(config) == len(sizes) and np.less(config, sizes).all()
            if not fits or spec.task_index(config) >= done:
                raise InputError(
                    "This agent's options are for another shape of task and rules. Train a new "
                    "agent, or use model_based, whose counts serve any task."
                )
        self._observations: dict[int, Any] = {}  # Of the states that this loop has met.
        self._stored = np.zeros((0, 0), np.int32)  # Each pair's row in the agent's table, or -1.
        self._moves: updates.Moves | None = None  # (states, configurations, actions).
        if agent.table.moves is not None:
            self._moves = np.zeros((0, 0, agent.spaces.n_actions), np.uint8)
        self._running_option = np.full(5, -1, np.int64)
        self._earned = np.zeros(2)
        self._targets: Indices = np.zeros((0, 1), np.int32)
        if binding.shield and binding.action_masks:
            self._mark_forbidden(*binding.shield.pairs())

    def _number(self, world_obs: Any) -> int:
        state = self._options.states.setdefault(key_of(world_obs), len(self._options.states))
        self._observations[state] = world_obs
        return state

    def _entered(self, config: Config, move: Move) -> int:
        """Return the task's state after a move, or `STAYS`."""
        spec = self._binding.spec
        entered = spec.task_index(move.config)
        if entered == spec.task_index(config):
            return hrm_kernel.STAYS
        return entered

    def _teach(self, effects: hrm_kernel.Effects, sample: hrm_kernel.Sample, step: int) -> None:
        """Learn from a sample, which was taken after so many steps."""
        alpha = updates.rate_at(self._td.alpha, step)
        hrm_kernel.learn(self._hierarchy, effects, sample, self._td.gamma, alpha)
        if self._moves_by_pair is not None:
            hrm_kernel.note_moves(self._moves_by_pair, effects, sample, self._hierarchy.replays)

    def _find_options(self, start: Config | None = None, labels: Labels | None = None) -> None:
        """Take in a new start or label set, and all the configurations and edges that follow."""
        spec = self._binding.spec
        options = self._options
        task = spec.task
        configs = list(options.configs)
        assert task is not None
        if start is not None:
            beside = Alternatives(spec, True, [()]).beside(spec, start)
            configs += [each for each in beside if each not in options.configs]
        label_sets = dict(options.label_sets)
        if labels is not None:
            label_sets[labels] = None
        numbers = {config: n for n, config in enumerate(configs)}
        edges = []
        for config in configs:  # It grows as it is read.
            found: dict[int, None] = {}
            for move in (spec.advance(config, each) for each in label_sets):
                if not move.ended and move.config not in numbers:
                    numbers[move.config] = len(configs)
                    configs.append(move.config)
                entered = self._entered(config, move)
                if entered != hrm_kernel.STAYS and not task.failed(
                    spec.state_of(task, move.config)
                ):
                    found[entered] = None
            edges.append(list(found))
            if len(configs) > limits.configurations:
                raise limits.error("configurations", "The task and the rules give too many options")
        n_slots = max([options.controller.shape[2], *map(len, edges)])
        self._check_size(len(configs) * n_slots)
        with uninterrupted():
            options.configs = numbers
            options.label_sets = label_sets
            self._targets = np.full((len(configs), n_slots), -1, np.int32)
            for row, targets in zip(self._targets, edges, strict=True):
                row[: len(targets)] = targets
            self._fit_tables()

    def _check_size(self, rows_per_state: int) -> None:
        if len(self._options.states) * rows_per_state > ROWS_PER_STATE * limits.product_states:
            raise limits.error("product_states", "The options' tables are too large")

    def _fit_tables(self) -> None:
        """Make room for every state and option, and give the kernels their view of the tables."""
        options = self._options
        settings = self._agent.settings
        n_slots = self._targets.shape[1]
        options.make_room(n_slots, settings.initial_q)
        # Slot 0 is open even before its edge is found, so that there is always a way to explore.
        used = (self._targets >= 0) | (np.arange(n_slots) == 0)
        for config, number in options.configs.items():
            values = options.controller[:, number]
            forbid(values, np.broadcast_to(used[number], values.shape), self._initial(config))
        n_actions = options.policies.shape[3]
        self._moves_by_pair = None
        if self._moves is not None:
            self._moves = _padded(self._moves, (*options.controller.shape[:2], n_actions), 0)
            self._moves_by_pair = self._moves.reshape(-1, n_actions)
        self._hierarchy = hrm_kernel.Hierarchy(
            options.controller.reshape(-1, n_slots),
            options.policies.reshape(-1, n_actions),
            options.returns.reshape(-1, n_actions),
            self._targets,
            bool(settings.counterfactual),
            self._running_option,
            self._earned,
        )

    def _forbid(self, states: Any, allowed: Mask | None) -> None:
        """Keep all options to what is `allowed`, which is (..., configurations, actions)."""
        values = self._options.policies[states]
        mask = None
        if allowed is not None:
            mask = np.broadcast_to(allowed[..., None, :], values.shape)
        forbid(values, mask, self._agent.settings.initial_q)
        self._options.policies[states] = values

    def sync(self) -> None:
        """Put in the agent's table the action values of the best option at each observation."""
        options = self._options
        table = self._agent.table
        states = [state for state in self._observations if state < len(options.controller)]
        values = options.greedy(states)
        configs = list(options.configs)
        self._stored = _padded(self._stored, (len(options.controller), len(configs)), -1)
        stored = self._stored[states]
        initial = self._agent.settings.initial_q
        # An option that has learnt nothing needs no row, but it must not be shown another's.
        touched = (options.policies[states] != initial).any(axis=(2, 3))
        if self._moves is not None:
            touched |= self._moves[states].any(axis=2)
        for at, config in np.argwhere(touched & (stored < 0)).tolist():
            key = self._binding.key(self._observations[states[at]], configs[config])
            if key is not None:
                stored[at, config] = table.row(key, initial)
        self._stored[states] = stored
        # A shield's hidden memory makes configurations look alike. The first that was met decides.
        rows, firsts = np.unique(stored[stored >= 0], return_index=True)
        table.values[rows] = values[stored >= 0][firsts]
        if self._moves is not None:
            table.add_moves(stored, self._moves[states])


def _padded(array: Array, shape: tuple[int, ...], fill: int) -> Array:
    more = [(0, new - old) for new, old in zip(shape, array.shape, strict=True)]
    return np.pad(array, more, constant_values=fill)


class HierarchicalLoop(_OptionsLoop, SteppingLoop):
    """Takes real steps, making the same draws as the compiled loop."""

    def __init__(self, agent: AgentState, binding: Binding, by_episodes: bool) -> None:
        super().__init__(agent, binding, by_episodes)
        assert binding.tracker is not None
        self._tracker = binding.tracker
        self._state = 0
        self._masks_met: dict[int, Mask | None] = {}
        self._find_options()

    def _find_options(self, start: Config | None = None, labels: Labels | None = None) -> None:
        super()._find_options(start, labels)
        for state, offered in self._masks_met.items():
            self._mark(state, offered)

    def _mark(self, state: int, offered: Mask | None) -> None:
        configs = list(self._options.configs)
        self._forbid(state, self._allowed(self._observations[state], configs, offered))
        self._masks_met[state] = offered

    def _arrive(self, world_obs: Any) -> int:
        state = self._number(world_obs)
        offered = self._offered()
        if state >= len(self._options.controller):
            self._check_size(self._targets.size)
            self._fit_tables()
        if state not in self._masks_met or not np.array_equal(self._masks_met[state], offered):  # type: ignore[arg-type]
            self._mark(state, offered)
        return state

    def _begin(self, obs: Any) -> None:
        hrm_kernel.conclude(
            self._hierarchy, updates.rate_at(self._td.alpha, self._agent.history.steps)
        )
        if self._tracker.config not in self._options.configs:
            self._find_options(start=self._tracker.config)
        self._state = self._arrive(self._tracker.world_obs)

    def _act(self, step: int) -> int:
        config = self._options.configs[self._tracker.config]
        epsilon = updates.rate_at(self._td.epsilon, step)
        return hrm_kernel.act(self._hierarchy, self._state, config, epsilon, self._agent.rng)

    def _learn(self, action: int, reward: float, obs: Any, terminated: bool) -> None:
        spec = self._binding.spec
        step = self._tracker.transition
        if step.labels not in self._options.label_sets:
            self._find_options(labels=step.labels)
        reached = self._state
        if not step.terminated:  # The world may go on where the real task has ended.
            reached = self._arrive(step.next_obs)

        numbers = self._options.configs
        real = self._tracker.previous_config
        after = []
        entered = []
        paid = []
        for config in numbers:
            move = spec.advance(config, step.labels)
            after.append(-1 if move.ended or step.terminated else numbers[move.config])
            entered.append(self._entered(config, move))
            paid.append(reward if config == real else spec.reward(move, step))
        effects = hrm_kernel.Effects(
            indices([after]), indices([entered]), np.array([paid], np.float64)
        )
        sample = self._state, numbers[real], action, reached, 0
        self._teach(effects, sample, self._agent.history.steps)
        self._state = reached


class CompiledHierarchicalLoop(_OptionsLoop):
    """Simulates the world from its arrays. Python helps when a start or a label set is new."""

    compiled = True

    def __init__(self, agent: AgentState, binding: Binding, by_episodes: bool) -> None:
        super().__init__(agent, binding, by_episodes)
        self._episodes = SimulatedEpisodes(
            agent, binding, self._world_seed, endless=self._endless, replaces=False
        )
        self._simulator = self._episodes.simulator
        self._model = self._simulator.table.model
        observations = map(binding.source.observe, range(self._model.n_states))
        self._state_numbers = indices([self._number(obs) for obs in observations])
        self._find_options()
        self._train(0, 0)  # If it compiles at once, that is while Ctrl-C still works.

    def _find_options(self, start: Config | None = None, labels: Labels | None = None) -> None:
        super()._find_options(start, labels)
        spec = self._binding.spec
        table = self._simulator.table
        events = self._model.events
        numbers = self._options.configs
        rows = indices([self._simulator.number(config) for config in numbers])
        for row in rows:
            self._simulator.fill(row)

        # The extra entry is for the row -1, of an episode that has ended.
        number_of_row = indices([*(numbers.get(config, -1) for config in table.configs), -1])
        entered = indices(
            [[self._entered(c, spec.advance(c, s)) for c in numbers] for s in events.label_sets]
        )
        self._effects = hrm_kernel.Effects(
            number_of_row[table.successor[rows]].T.copy(),
            entered[events.label],
            table.reward[rows].T.copy(),
        )
        met = np.array([each in self._options.label_sets for each in events.label_sets])
        self._numbers = hrm_kernel.Numbers(self._state_numbers, number_of_row, met[events.label])
        if numbers:
            states = np.arange(self._model.n_states)
            allowed = np.stack([self._aliasing.allowed(states, [c]) for c in numbers], axis=1)
            # A state with no action is never acted in, but each stored row needs a finite value.
            self._forbid(self._state_numbers, allowed | ~allowed.any(axis=2, keepdims=True))

    def run(self, last_step: int, last_episode: int) -> None:
        """Learn until the history holds that many steps or that many episodes."""
        history = self._agent.history
        while history.steps < last_step and history.episodes < last_episode:
            pause = history.steps + _UPDATES_PER_CALL // (self._targets.size + 1) + 1
            with uninterrupted():
                status = self._train(min(last_step, pause), last_episode)
            self._episodes.raise_for(status)
            if status == NEEDS_ROW:
                self._find_options(start=self._simulator.table.configs[self._episodes.position.row])
            elif status == NEEDS_OUTCOME:
                self._meet_labels()

    def _meet_labels(self) -> None:
        """Find the options that the latest step's labels give, and then learn from that step."""
        model = self._model
        state, row, action, outcome = self._episodes.noted_step
        event = int(model.event[outcome])
        self._find_options(labels=model.events.labels(event))
        left, reached = self._state_numbers[[state, model.mdp.successor[outcome]]].tolist()
        sample = left, int(self._numbers.config[row]), action, reached, event
        self._teach(self._effects, sample, self._agent.history.steps - 1)

    def _train(self, last_step: int, last_episode: int) -> int:
        episodes = self._episodes
        return hrm_kernel.train(
            episodes.tables,
            self._numbers,
            self._effects,
            self._td,
            self._hierarchy,
            self._moves_by_pair,
            episodes.progress(last_step, last_episode),
            episodes.generators,
        )
