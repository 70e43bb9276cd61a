"""The interface of everything that runs beside the world and joins its state.

A memory is a deterministic automaton that reads the world's steps. It declares its `roles`, and
all other code goes by those and by the methods here. Nothing asks for a memory's class.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from enum import Flag, auto
from types import MappingProxyType
from typing import NamedTuple

from ruleward._errors import InputError
from ruleward._spec.logic.labels import NO_LABELS, Labels
from ruleward._spec.machines.automaton import Automaton
from ruleward._spec.machines.edges import Edge, Reward, RewardFunction
from ruleward._spec.memories.step import Step

MemoryState = tuple[int, ...]
"""One whole number for each of a memory's fields."""


class Role(Flag):
    """What a memory does. One that does what it has not declared is refused."""

    NONE = 0
    SHOWN = auto()
    """Observations show its state."""
    PAYS = auto()
    """What it pays is added to the reward."""
    VIOLATES = auto()
    """It can be violated, as a rule can. Certificates and shields are about that."""
    ENDS = auto()
    """It can end the episode."""
    NARROWS = auto()
    """It keeps some actions out of ``action_masks()``: see `Memory.offers`."""
    # At most one memory has each of the roles below, and has all the methods of the class named.
    SUCCEEDS = auto()
    """It is the task, and says what success is: `TaskMemory`."""
    ACCEPTS = auto()
    """As the task, it succeeds by accepting infinitely often: `ForeverMemory`."""
    TIMES = auto()
    """It counts the steps left: `ClockMemory`."""
    GUARDS = auto()
    """It is the shield's state, which the shield's table moves on each action: `BudgetMemory`."""


class Field(NamedTuple):
    """One number of a memory's state, as observations show it.

    Attributes:
        key: Its entry in a "dict" observation. Fields with the same key share an array.
        size: It lies in ``range(size)``. None marks a counter, which has no fixed bound.
    """

    key: str
    size: int | None


class Update(NamedTuple):
    """What one step does to a memory.

    Attributes:
        state: Its next state.
        pay: A number, or one of its `reward_functions`.
        ends: Whether it ends the episode.
        violates: Marks a violation that the next state does not show. A memory that is shown
            must use `Memory.violated` instead, since reports and policies go by its state.
        accepts: Whether the step is an accepting one.
    """

    state: MemoryState
    pay: Reward = 0.0
    ends: bool = False
    violates: bool = False
    accepts: bool = False


class Memory(ABC):
    """It holds no running state itself. Give `name`, `roles`, `fields`, `start` and `read`.

    Attributes:
        name: What reports call it.
        roles: What it does.
        fields: The numbers that make up its state.
        propositions: The labels that it reads.
        reads_action: Whether it reads `Step.action`.
        reads_end: Whether it reads `Step.ended`.
        reads_start: Whether `start` reads the labels of the start.
        n_options: With n actions of the world, the agent's action ``a + n * j`` takes the world's
            action a and chooses option j of this memory. Only one memory may add options.
        start_names: If each episode draws one of several starts, uniformly, their names. Only one
            memory may draw.
        dfa: The automaton that a picture can show for it, if it has one.
        follows: If it is not shown, the memory whose state implies its own until a violation.
    """

    name: str
    roles: Role
    fields: tuple[Field, ...]
    propositions: Labels = NO_LABELS
    reads_action = False
    reads_end = False
    reads_start = True
    n_options = 1
    start_names: Sequence[str] = ()
    dfa: Automaton | None = None
    follows: "Memory | None" = None

    @abstractmethod
    def start(self, labels: Labels | None) -> MemoryState:
        """Return the state at reset. `labels` is None where labels belong to steps."""

    @abstractmethod
    def read(self, state: MemoryState, step: Step) -> Update:
        """Return what a step does. It must answer for every action, even one not on offer."""

    def recipe(self) -> dict[str, object]:
        """Return its "kind", and what it is made from; or nothing, if no file can hold it."""
        return {}

    def sizes(self, time_limit: int | None) -> list[int | None]:
        """Return how many values each field can take in one episode; None if there is no bound."""
        return [field.size for field in self.fields]

    def index(self, state: MemoryState) -> int:
        """Return the number by which reports know a state."""
        return state[0]

    def is_over(self, state: MemoryState) -> bool:
        """Return whether `state` is only ever reached as an episode ends."""
        return False

    # For a memory with several starts.

    def start_of(self, drawn: int) -> MemoryState:
        """Return the state at reset in an episode that has drawn that one of `start_names`."""
        raise NotImplementedError

    def drawn_in(self, state: MemoryState) -> int:
        """Return the start to which a state belongs."""
        raise NotImplementedError

    # For a memory that NARROWS.

    def offers(self, state: MemoryState, action: int, option: int) -> bool:
        """Return whether the world's action with this index is on offer, with this option."""
        return True

    # For a memory that PAYS.

    @property
    def reward_functions(self) -> Mapping[RewardFunction, Sequence[Edge]]:
        """Each of the user's functions by which it pays, with the edges that do."""
        return MappingProxyType({})

    def possible_pay(self, *, ending: bool) -> list[Reward]:
        """Return all that it can pay on a step that goes on, or with `ending` on any step.

        The least and the largest will do. This is only asked where counters have no bound.
        """
        raise InputError(f"Beside counters, the memory {self.name!r} must give its possible_pay.")

    # For a memory that VIOLATES. Each default is the safe answer.

    def violated(self, state: MemoryState) -> bool:
        """Return whether it is violated in `state`."""
        return False

    @property
    def can_recover(self) -> bool:
        """Whether an episode may go on from a violation to a step without one."""
        return True

    @property
    def varies(self) -> bool:
        """Whether it may leave its first state without being violated."""
        return True

    @property
    def sink(self) -> MemoryState | None:
        """One state that can stand for all violated ones, if there is such a state.

        From each of them it must stay violated, and never pay or end the episode.
        """
        return None

    # For a memory that `follows` another.

    def implied_by(self, followed: MemoryState) -> MemoryState:
        """Return its state, going by that of the other alone."""
        return followed

    def recalls_violation(self, state: MemoryState) -> bool:
        """Return whether it remembers that the other has been violated."""
        return False
