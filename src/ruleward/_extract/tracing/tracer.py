"""Running a world's `step` and `reset` on symbols, and joining the paths into programs."""

import dis
import math
import pickle
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from functools import reduce
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ruleward._extract.gym.adapting import Env
from ruleward._extract.gym.costs import Costs
from ruleward._extract.objects.chance import GENERATORS, GLOBALS
from ruleward._extract.objects.variables import ABSENT, Variable
from ruleward._extract.tracing.borrowed_world import (
    Changes,
    UntraceableError,
    changed,
    changes_for,
    choices_of,
    flattened,
    real_action,
    untraceable,
)
from ruleward._extract.tracing.expression_graph import Graph, Node
from ruleward._extract.tracing.forms import FormlessError, StateLayout
from ruleward._extract.tracing.kernel_source import Program
from ruleward._extract.tracing.loop_heads import Joined, LoopHeads
from ruleward._extract.tracing.paths import (
    RUN,
    Abandoned,
    Answers,
    Refusal,
    Run,
    next_script,
    refuse,
)
from ruleward._extract.tracing.reach import Reach, Watch
from ruleward._extract.tracing.shared_arrays import Sharing
from ruleward._extract.tracing.stand_ins import StandIns
from ruleward._extract.tracing.symbolic_arrays import from_list
from ruleward._extract.tracing.symbolic_draws import Draws, next_symbol
from ruleward._extract.tracing.symbolic_layers import symbolic_layers
from ruleward._extract.tracing.symbols import from_number, number_of, symbol, truth_of
from ruleward._spec.logic.labels import as_labels

MOST_LABELS = 52
MOST_FORMS = 64
_MOST_PATHS = 5000
_FEW_PATHS = 32  # From one form. Past this, it pays to look for paths that meet.
_MOST_OPERATIONS = 5000  # Numba takes a few seconds for these.


class MoreVariablesError(Exception):
    """A run has changed variables that were taken for constants.

    Attributes:
        variables: Those variables.
        generators: The identities of those among them that have been given a generator.
    """

    def __init__(self, variables: list[Variable]) -> None:
        super().__init__()
        if not variables:
            raise UntraceableError("it deletes an attribute, or sets one of Gymnasium's own")
        self.variables = variables
        kinds = (*GENERATORS, Draws)
        self.generators = {each.identity for each in variables if isinstance(each.read(), kinds)}


class _Path(NamedTuple):
    """The answers that lead down a path, and its results by their places, or the path it joins."""

    answers: list[tuple[Node, bool]]
    results: dict[Any, Node] | None
    joins: Answers | None


class Paths(NamedTuple):
    """The paths of `step` or `reset` from each form, and the refusal of the first with no end."""

    by_form: dict[int, list[_Path]]
    failure: UntraceableError | None
    too_long: bool


class Tracer:
    """Traces a borrowed world.

    Args:
        layers: Its layers.
        reach: What their code reaches.
        layout: The variables that change, with the forms that real runs have shown.
        sharing: What those variables share.
        running: The indices of the forms from which a step may be taken. More are added.

    Attributes:
        names: The labels met.
        info_keys: What else a step's `info` has been seen to hold.
    """

    def __init__(
        self,
        layers: list[Env],
        reach: Reach,
        layout: StateLayout,
        sharing: Sharing,
        running: set[int],
    ) -> None:
        self.graph = Graph()
        self.names: set[str] = set()
        self.info_keys: set[Any] = set()
        self._layers = layers
        self._reach = reach
        self._layout = layout
        self._sharing = sharing
        self._running = running
        self._results: dict[Any, Any] = {}
        self._truths: dict[str, Any] = {}
        self._n_paths = 0
        self._crossing: set[Node] = set()  # The questions whose paths may meet again.
        self._n_obs: int | None = None
        self._failure: UntraceableError | None = None
        self._too_long = False

    def steps(self) -> Paths:
        """Return the paths of `step` from every form in which an episode can go on."""
        return self._trace(self._step, lambda: self._running)

    def resets(self) -> Paths:
        """Return the paths of `reset` from every form."""
        return self._trace(self._reset, lambda: set(range(len(self._layout.forms))))

    def _trace(self, call: Callable[[], Any], forms: Callable[[], set[int]]) -> Paths:
        changes: Changes = changes_for(self._reach, StandIns(next_symbol, symbolic=True))
        changes += symbolic_layers(self._layers, self._truths)
        changes += [(variable, ABSENT) for variable in self._layout.variables]
        by_form: dict[int, list[_Path]] = {}
        self._failure = None
        self._too_long = False
        self._n_paths = 0
        chance = pickle.dumps(list(GLOBALS.values()))
        with changed(changes):
            watch = Watch(self._reach)
            try:
                self._scout(call, forms, watch)
                while forms() - set(by_form):
                    form = min(forms() - set(by_form))
                    by_form[form] = self._paths(call, form, watch)
            finally:
                watch.restore()
        if chance != pickle.dumps(list(GLOBALS.values())):
            raise UntraceableError("a library that it calls draws from a global generator")
        return Paths(by_form, self._failure, self._too_long)

    def _scout(self, call: Callable[[], Any], forms: Callable[[], set[int]], watch: Watch) -> None:
        """Run the first path from each form, so that a state that keeps growing is refused soon."""
        scouted: set[int] = set()
        while forms() - scouted:
            form = max(forms() - scouted)
            scouted.add(form)
            self._run(call, form, watch, [], None)

    def _paths(self, call: Callable[[], Any], form: int, watch: Watch) -> list[_Path]:
        paths = []
        script: list[tuple[Node, bool]] | None = []
        heads = None
        while script is not None:
            self._n_paths += 1
            if self._n_paths > _MOST_PATHS:
                raise UntraceableError(f"it has more than {_MOST_PATHS:,} paths")
            run, results = self._run(call, form, watch, script, heads)
            paths.append(_Path(run.answers, results, run.joins))
            script = next_script(run.answers)
            if heads:
                self._crossing |= run.asked_in_loop
            elif len(paths) > _FEW_PATHS and run.asked_in_loop:
                heads = LoopHeads(self._layout.variables, self._reach.constant_ids())
                paths = []
                script = []
        return paths

    def _run(
        self,
        call: Callable[[], Any],
        form: int,
        watch: Watch,
        script: list[tuple[Node, bool]],
        heads: LoopHeads | None,
    ) -> tuple[Run, dict[Any, Node] | None]:
        """Return the run that begins with `script`, and its results."""
        run = Run(self.graph, self._results, script, self._reach.asks_identity)
        token = RUN.set(run)
        try:
            return run, self._follow(call, form, watch, heads)
        except Refusal as refusal:
            raise untraceable(refusal) from None
        finally:
            RUN.reset(token)

    def _follow(
        self, call: Callable[[], Any], form: int, watch: Watch, heads: LoopHeads | None
    ) -> dict[Any, Node] | None:
        """Run the code along the present run's path, and return the results, if it has any."""
        run = RUN.get()
        slots = count(1)
        outcome = None
        self._truths.clear()
        for layer in self._layers:
            if isinstance(layer, Costs):
                layer.episode_cost = 0.0
        try:
            self._layout.fill(form, lambda kind: self._input("state", next(slots), kind))
            self._sharing.note_start()
            with heads.watching(run) if heads else nullcontext():
                outcome = call()
        except Joined:
            outcome = None
        except Abandoned as error:
            self._too_long = True
            self._failure = self._failure or untraceable(error)
        except Exception as error:
            if not _is_meant(error):
                raise untraceable(error) from None
            self._failure = self._failure or untraceable(error)
        if run.refusal:
            raise run.refusal
        if not watch.holds():
            raise MoreVariablesError(watch.changed())
        self._sharing.note_writes()
        if run.abandoned:
            run.joins = None
        if outcome is None or run.abandoned or run.joins:
            return None
        if run.made_text:
            raise run.made_text
        try:
            return self._results_of(outcome, watch)
        except Abandoned:
            return None

    def _input(self, array: str, index: int, kind: type) -> Any:
        return from_number(self.graph.leaf(array, index), kind)

    def _step(self) -> Any:
        outcome = self._layers[0].step(self._action())
        self.info_keys.update(set(outcome[4]) - {"labels", "cost"})
        return outcome

    def _reset(self) -> Any:
        obs, info = self._layers[0].reset()
        return obs, 0.0, False, False, info or {}

    def _action(self) -> Any:
        """Return a Box's action as symbols. Each discrete action has paths of its own."""
        space = self._layers[0].action_space
        if isinstance(space, spaces.Box):
            numbers = []
            for at in range(math.prod(space.shape)):
                node = self.graph.leaf("action", at)
                if space.dtype == np.float32:
                    node = self.graph.make("single", node)
                numbers.append(symbol(node, np.dtype(space.dtype).type))
            return from_list(numbers, space.shape, np.dtype(space.dtype).type)
        numbers = [self._choice(at, values) for at, values in enumerate(choices_of(space))]
        action = real_action(numbers, space)
        if isinstance(action, np.ndarray):
            return from_list(list(action.flat), action.shape, action.dtype.type)
        return action

    def _choice(self, at: int, values: range) -> int:
        run = RUN.get()
        given = self.graph.leaf("action", at)
        tests = [self.graph.make("equal", given, self.graph.constant(value)) for value in values]
        run.faults[self.graph.make("logical_not", self.graph.either(tests))] = None
        for value, test in zip(values[:-1], tests, strict=False):
            if run.decide(test):
                return value
        return values[-1]

    def _results_of(self, outcome: Any, watch: Watch) -> dict[Any, Node]:
        obs, reward, terminated, truncated, info = outcome
        graph = self.graph
        numbers: list[Any] = []
        try:
            form = self._layout.add(numbers)
        except FormlessError as error:
            refuse(str(error))
        if form >= MOST_FORMS:
            names = ", ".join(self._layout.varying_in_form())
            refuse(f"its state keeps taking new types or sizes, in {names}")
        self._sharing.note_shared(watch.held)
        ends = graph.either([truth_of(terminated), truth_of(truncated)])
        if ends is not graph.true:
            self._running.add(form)
        seen = flattened(obs, self._layers[0].observation_space)
        if self._n_obs not in (None, len(seen)):
            refuse("its observations differ in size")
        self._n_obs = len(seen)
        rewards = flattened(reward, spaces.Space())
        if len(rewards) != 1:
            refuse("its reward is not one number")
        results: dict[Any, Node] = {("state", 0): graph.constant(form)}
        for at, number in enumerate(numbers, 1):
            results["state", at] = number_of(number)
        for at, number in enumerate(seen):
            results["obs", at] = number_of(number)
        results["reward"] = number_of(rewards[0])
        results["terminated"] = truth_of(terminated)
        results["truncated"] = truth_of(truncated)
        has_cost = any(isinstance(layer, Costs) for layer in self._layers)
        results["cost"] = number_of(info["cost"] if has_cost else 0.0)
        labels = dict.fromkeys(as_labels(info.get("labels", ()), 'info["labels"]'), True)
        for name, truth in (labels | self._truths).items():
            results["label", name] = truth_of(truth)
            self.names.add(name)
        results["untraced"] = graph.either(RUN.get().faults)
        return results

    def program(self, paths: Paths, names: tuple[str, ...]) -> Program:
        """Return the program of some paths. Its labels are bits, in the order of `names`."""
        graph = self.graph
        blank: dict[Any, Node] = {("state", at): graph.zero for at in range(self._layout.size)}
        blank |= {("obs", at): graph.zero for at in range(self._n_obs or 0)}
        blank |= {("label", name): graph.false for name in names}
        blank |= dict.fromkeys(["reward", "cost"], graph.zero)
        blank |= dict.fromkeys(["terminated", "truncated"], graph.false)
        results = None
        for form, listed in paths.by_form.items():
            is_form = graph.make("equal", graph.leaf("state", 0), graph.constant(form))
            results = self._joined(is_form, self._tree(listed, 0, blank, {}), results)
        if results is None:
            raise paths.failure or UntraceableError("no path through it has an end")
        bits = [
            graph.select(results["label", name], graph.constant(2**at), graph.zero)
            for at, name in enumerate(names)
        ]
        program = Program(
            state=[results["state", at] for at in range(self._layout.size)],
            obs=[results["obs", at] for at in range(self._n_obs or 0)],
            out=[
                results["reward"],
                graph.select(results["terminated"], graph.one, graph.zero),
                graph.select(results["truncated"], graph.one, graph.zero),
                results["cost"],
                reduce(lambda one, other: graph.make("add", one, other), bits or [graph.zero]),
            ],
            untraced=results["untraced"],
        )
        if len(program.nodes()) > _MOST_OPERATIONS:
            raise UntraceableError(f"it takes more than {_MOST_OPERATIONS:,} operations")
        return program

    def _tree(
        self, paths: list[_Path], depth: int, blank: dict[Any, Node], done: dict[Answers, Any]
    ) -> dict[Any, Node] | None:
        """Return the results of paths whose first `depth` answers agree. `done` gets them too."""
        first = paths[0]
        results: dict[Any, Node] | None = None
        if depth < len(first.answers):
            # In the order in which they were run, so that a path is done before one that joins it.
            said_no = [path for path in paths if not path.answers[depth][1]]
            no = self._tree(said_no, depth + 1, blank, done)
            yes = self._tree(paths[len(said_no) :], depth + 1, blank, done)
            results = self._joined(first.answers[depth][0], yes, no)
        elif first.joins:
            results = done[first.joins]
        elif first.results:
            results = blank | first.results
        done[tuple(first.answers[:depth])] = results
        return results

    def _joined(
        self, truth: Node, yes: dict[Any, Node] | None, no: dict[Any, Node] | None
    ) -> dict[Any, Node] | None:
        graph = self.graph
        if yes is None:
            return no and no | {"untraced": graph.select(truth, graph.true, no["untraced"])}
        if no is None:
            return yes | {"untraced": graph.select(truth, yes["untraced"], graph.true)}
        if truth in self._crossing:  # Both sides share what follows, which `join` would take apart.
            return {place: graph.select(truth, yes[place], no[place]) for place in yes}
        return {place: graph.join(truth, yes[place], no[place]) for place in yes}


def _is_meant(error: Exception) -> bool:
    """Return whether real numbers would raise this error too, as they would a failed `assert`."""
    if isinstance(error, LookupError | ZeroDivisionError):
        return True
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    raised = dis.opname[frame.f_code.co_code[frame.f_lasti]] == "RAISE_VARARGS"
    return raised and not isinstance(error, TypeError)
