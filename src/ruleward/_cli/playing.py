"""Walking a world by keyboard, while its task, rules and shield are shown."""

from collections.abc import Iterable
from textwrap import wrap
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.text import Text

from ruleward._envs.adapting import Env, innermost
from ruleward._envs.reading import labelling_of
from ruleward._envs.stack import Stack
from ruleward._solvers.bounds import rounded
from ruleward.worlds._board import BoardEnv
from ruleward.worlds._moving import COMPASS, LAKE_MOVES

_TOY_TEXT = {
    "FrozenLakeEnv": LAKE_MOVES,
    "CliffWalkingEnv": COMPASS,
    "TaxiEnv": ("down", "up", "right", "left", "pick up", "drop off"),
}
_QUIT = ("q", "\x04")


class Game:
    """One environment, and what has happened in the running episode."""

    def __init__(self, env: Env, seed: int | None) -> None:
        self._stack, self._world = Stack(env), innermost(env)
        numbered = tuple(map(str, range(self._stack.n_actions("ruleward play"))))
        own = self._world._moves if isinstance(self._world, BoardEnv) else None
        self._names = own or _TOY_TEXT.get(type(self._world).__name__, numbered)
        self._actions = {key: at for at, name in enumerate(self._names) for key in (name, str(at))}
        if "stay" in self._names:
            self._actions[" "] = self._actions["stay"]
        self._restart(seed)

    def _restart(self, seed: int | None) -> None:
        self._obs, self._info = self._stack.env.reset(seed=seed)
        self._steps, self._reward, self._total = 0, 0.0, 0.0
        self._asked, self._ending = "", ""

    def press(self, key: str) -> None:
        """Act on one key. Those that mean nothing are ignored."""
        if key == "r":
            self._restart(None)
        elif key in self._actions and not self._ending:
            action = self._actions[key]
            self._obs, reward, terminated, truncated, self._info = self._stack.env.step(action)
            self._steps, self._reward = self._steps + 1, float(reward)
            self._total, self._asked = self._total + self._reward, self._names[action]
            if self._stack.succeeded():
                self._ending = "The task is done."
            elif terminated:
                self._ending = "The episode is over."
            elif truncated:
                self._ending = "Time is up."

    def screen(self, width: int, height: int) -> str:
        """Return all there is to see, in a terminal of that size."""
        limit = f" of {self._stack.max_steps}" if self._stack.max_steps else ""
        rows = [
            (
                "Step",
                f"{self._steps}{limit}" + (f", asked for {self._asked}" if self._asked else ""),
            ),
            ("Labels", ", ".join(sorted(map(str, self._info.get("labels", ())))) or "none"),
            ("Reward", f"{self._reward:g}, total {self._total:g}"),
            *self._task_rows(),
            *self._shield_rows(),
        ]
        if isinstance(self._world, BoardEnv):
            rows.insert(0, ("Map", self._legend(self._world)))
        status = [
            line
            for title, text in rows
            for line in wrap(f"{title:<9}{text}", max(width, 20), subsequent_indent=" " * 9)
        ]
        keys = ["arrows move"] * ("up" in self._names) + ["space stays"] * ("stay" in self._names)
        keys += [
            f"{at} {name}"
            for at, name in enumerate(self._names[:10])
            if name not in (*COMPASS, "stay")
        ]
        status += [
            "",
            f"{self._ending} Press r." if self._ending else "",
            ", ".join([*keys, "r restarts", "q quits"]),
        ]
        lines = [*self._picture(width, height - len(status) - 2), "", *status]
        return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)

    def _legend(self, world: BoardEnv) -> str:
        """Say what the characters mean, unless a label function overrules the map."""
        board = world._board(world.s)
        own = {} if labelling_of(self._stack.env) else board.legend
        named = [
            f"{mark} {' & '.join(sorted(own[mark]))}"
            for mark in board.map.characters
            if own.get(mark) and own[mark] != {mark}
        ]
        return ", ".join(["x you", *named])

    def _picture(self, width: int, height: int) -> list[str]:
        """Return the board; of one too large for the terminal, the part round the agent."""
        if not isinstance(self._world, BoardEnv):
            tracker = self._stack.tracker
            return [f"Observation {tracker._world_obs if tracker else self._obs}"[: 4 * width]]
        board = self._world._board(self._world.s)
        lines = board.text().split("\n")
        row, column = divmod(board.agent, board.map.shape[1])
        wall_lines = {cell // board.map.shape[1] for cell in board.map.walls_below}
        line = 1 + row + sum(above < row for above in wall_lines)
        across = _window(len(lines[0]), 1 + 2 * column, width)
        return [each[across] for each in lines[_window(len(lines), line, height)]]

    def _task_rows(self) -> list[tuple[str, str]]:
        objective, tracker = self._stack.objective, self._stack.tracker
        config, rows = tracker._config if tracker else (), []
        if (task := objective.task) is not None:
            state = [*(f"state {name}" for name in task.states), "DONE", "FAIL"][config[0]]
            rows.append(("Machine", state + (f"   {task._formula}" if task._formula else "")))
            if task.counters:
                rows.append(("Counters", ", ".join(map(str, objective.counters(config)))))
        for rule, at in zip(objective.rules, config[objective.split :], strict=True):
            verdict = "VIOLATED" if at in rule.accepting else f"holds, state {rule.states[at]}"
            rows.append(("Rule", f"{verdict}   {rule.name}"))
        return rows

    def _shield_rows(self) -> list[tuple[str, str]]:
        shield: Any = self._stack.shield
        if shield is None:
            return []
        barred = [
            name for name, ok in zip(self._names, shield.action_masks(), strict=True) if not ok
        ]
        risk = rounded(shield.risk.high, 3, up=True)
        text = f"forbids {', '.join(barred) or 'nothing'}; risk at most {risk}"
        if self._info["shield"]["replaced"]:
            text += f"; replaced {self._asked} by {self._names[self._info['shield']['action']]}"
        return [("Shield", text)]


def _window(length: int, centre: int, room: int) -> slice:
    room = max(room, 3)
    first = max(0, min(centre - room // 2, length - room))
    return slice(first, first + room)


def play(game: Game, keys: Iterable[str]) -> None:
    """Redraw after every key, until q."""
    console = Console()
    with Live(Text(game.screen(*console.size)), console=console, auto_refresh=False) as live:
        for key in keys:
            if key in _QUIT:
                return
            game.press(key)
            live.update(Text(game.screen(*console.size)), refresh=True)
