"""Watching real steps by a saved model, whether they come by hand or through a wrapper."""

from typing import Any

from ruleward._envs.shielding import broken_promise
from ruleward._envs.standalone.drift import FALSE_ALARM, Evidence
from ruleward._envs.standalone.fixed_table import FixedTable
from ruleward._envs.standalone.saved_model import Outcome, SavedModel, described
from ruleward._extract.checks.comparison import RESET
from ruleward._extract.checks.replay import RuledOutError
from ruleward._restorable import Restorable
from ruleward._spec.logic.labels import Labels


class StepWatch(Restorable):
    """Raises at a step that the model rules out, and from when it makes the rates implausible.

    Attributes:
        counting: Whether steps count as evidence. Those that are only taken on trial do not.
    """

    def __init__(self, model: SavedModel, table: FixedTable) -> None:
        self.counting = True
        self._model = model
        self._table = table
        self._evidence = Evidence()
        self._alarm: str | None = None

    def forget(self) -> None:
        """Set the evidence aside. The stakes go on falling, so false alarms are no likelier."""
        self._evidence = Evidence(self._evidence.steps)

    def see(
        self, pair: tuple[int, int], obs: Any, labels: Labels | None, ended: bool | None
    ) -> tuple[int, Outcome]:
        """Return the state and the outcome that a real step or reset has given.

        Args:
            pair: The state and the action's index, or `RESET`.
            obs: The world's next observation.
            labels: What the world has reported, if anything.
            ended: Whether it has ended the episode, if that is known.
        """
        model = self._model
        after = model.locate(obs)
        outcome = model.outcome(pair, after, labels, ended)
        if outcome is None:
            difference = (
                f"{self._name(pair)} really gave {described(obs, labels, ended)}, where the "
                f"shield's model has {model.expected(pair)}"
            )
            raise RuledOutError(*broken_promise(difference).args)
        if not self.counting:
            return after, outcome
        may_be_picked = pair == RESET and bool(model.world.layouts)  # The bound holds for each.
        if self._alarm is None and outcome.odds is not None and not may_be_picked:
            found = self._evidence.add(pair, outcome.odds, outcome.place)
            if found is not None:
                self._alarm = (
                    f"the world has drifted from the shield's model. When {self._name(pair)} gave "
                    f"{obs!s:.80}, the frequencies became implausible: {found} (the chance of a "
                    f"false alarm is at most {FALSE_ALARM:g})"
                )
        if self._alarm is not None:
            raise broken_promise(self._alarm)
        return after, outcome

    def check_guarded(self, state: int) -> None:
        """Refuse to go on from a state in which nothing is known to be allowed."""
        if self._table.lacks(state):
            raise RuledOutError(
                f"The shield cannot guard {self._model.name(state)}: a step or a start that its "
                "logs never showed has led to a state which its table lacks. Stop safely, and make "
                "a new shield from logs that include this episode."
            )

    def _name(self, pair: tuple[int, int]) -> str:
        if pair == RESET:
            return "reset"
        state, index = pair
        return f"action {self._model.actions.action(index)} at {self._model.name(state)}"
