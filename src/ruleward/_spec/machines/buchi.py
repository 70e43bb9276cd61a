"""Tasks that never end."""

from collections.abc import Callable, Iterable

from ruleward._display import Drawable
from ruleward._errors import InputError
from ruleward._files import PathLike, located, read_text, write_atomically
from ruleward._spec.logic.labels import Labels, as_labels
from ruleward._spec.logic.misreading import read_formula
from ruleward._spec.machines.forks import steered_machine
from ruleward._spec.omega.buchi_automaton import BuchiAutomaton
from ruleward._spec.omega.hoa import hoa_text, read_hoa
from ruleward._spec.omega.ltl_to_buchi import buchi_of


class Buchi(Drawable):
    """A task that never ends: a Büchi automaton, which must accept the whole infinite run.

    Get one from `from_formula` or `load`. It is *good for MDPs* (Hahn et al. 2020): in any world,
    the best chance that it accepts is the best chance that the task holds.

    Args:
        buchi: The automaton.
        name: Its formula, or another name.
        translated: Whether `name` is the formula that it was made from.
    """

    def __init__(self, buchi: BuchiAutomaton, name: str = "", *, translated: bool = False) -> None:
        self._buchi = buchi
        self._translated = translated
        self.automaton = steered_machine(buchi, name)

    @classmethod
    def from_formula(cls, text: str) -> "Buchi":
        """Return a small automaton for a formula of LTL on infinite runs.

        It is deterministic if no G, W or R stands beneath an F or a U, once negations are pushed
        inwards. That covers all conjunctions of recurrence, response, reachability and safety.

        Args:
            text: The formula.

        >>> patrol = Buchi.from_formula("G F a & G F b")
        >>> len(patrol.states), patrol.accepts([], [{"a"}, {"b"}])
        (2, True)
        """
        return cls(buchi_of(read_formula(text, finite=False)), text.strip(), translated=True)

    @classmethod
    def load(cls, path: PathLike) -> "Buchi":
        """Read an automaton in the HOA format. A nondeterministic one is made good for MDPs.

        Args:
            path: The file. It may hold a Büchi or a generalised Büchi automaton, or a
                deterministic parity, Rabin or co-Büchi one.
        """
        text = read_text(path)
        with located(path):
            buchi, name = read_hoa(text)
        return cls(buchi, name)

    def save(self, path: PathLike) -> None:
        """Write the automaton in the HOA format, replacing the file at `path`."""
        write_atomically(path, hoa_text(self._buchi, self.automaton.name))

    @property
    def states(self) -> tuple[int, ...]:
        """The automaton's states. It starts in 0."""
        return tuple(range(self._buchi.n_states))

    @property
    def propositions(self) -> Labels:
        """The labels that it reads."""
        return self.automaton.propositions

    @property
    def deterministic(self) -> bool:
        """Whether it needs no steering, so that the agent has just the world's actions."""
        return self._buchi.branching == 1

    def accepts(self, prefix: Iterable[Iterable[str]], loop: Iterable[Iterable[str]]) -> bool:
        """Return whether the task holds of an infinite run.

        Args:
            prefix: The label sets of its first steps.
            loop: The label sets that then repeat for ever. There must be at least one.
        """
        first, repeated = ([as_labels(labels) for labels in part] for part in (prefix, loop))
        if not repeated:
            raise InputError("loop needs at least one label set, such as [set()].")
        return self._buchi.accepts(first, repeated)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Buchi) and self.automaton == other.automaton

    def __hash__(self) -> int:
        return hash(self.automaton)

    def __deepcopy__(self, memo: object) -> "Buchi":
        return self

    def __repr__(self) -> str:
        name = f" {self.automaton.name!r}" if self.automaton.name else ""
        noun = "state" if len(self.states) == 1 else "states"
        return f"<Buchi{name}: {len(self.states):,} {noun}>"


def respelt_task(task: Buchi, spelt: Callable[[str], str]) -> Buchi:
    """Return the task of the same formula as a world's labels have it read, which `spelt` gives."""
    name = task.automaton.name
    text = spelt(name) if task._translated else name  # noqa: SLF001
    if text == name:
        return task
    return Buchi.from_formula(text)
