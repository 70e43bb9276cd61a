"""A continuous world with noise. It is plain Gymnasium and NumPy, as a user's own would be."""

from typing import Any

import gymnasium
import numpy as np

from ruleward import _arguments
from ruleward._arrays import Array
from ruleward.worlds._board import HAZARD, INK, LINE, PAPER

__all__ = ["RULE", "TASK", "PointRobot"]

TASK = "F(green & F blue)"
RULE = "G !hazard"

_START = (-0.6, -0.6)
_PLACES = {"green": (0.6, -0.6), "blue": (0.6, 0.6)}
_PLACE_RADIUS = 0.35
_HAZARDS = ((0.0, -0.45), (0.45, 0.0), (-0.4, 0.4))
_HAZARD_RADIUS = 0.2
_THRUST = 0.1
_MOMENTUM = 0.6  # The share of its velocity that the robot keeps from one step to the next.
_TOP_SPEED = 0.25  # Along each axis. A step is shorter than a hazard is wide.
_COLOURS = {"green": "#93d3a2", "blue": "#8fc1ee"}
_PIXELS = 400


class PointRobot(gymnasium.Env[Array, Array]):
    """A robot with momentum, in a square with two places to visit and three hazards.

    The observation is ``[x, y, x velocity, y velocity]``, and the action is the thrust along each
    axis. The labels are ``green``, ``blue`` and ``hazard``. The world pays nothing and never ends,
    and 30 steps are plenty for `TASK`. It has no exact model, so it needs ``shield="lookahead"``.

    Args:
        noise: The standard deviation of the gust that each step adds to each velocity.
        render_mode: "rgb_array", or None.

    Example:
        >>> import ruleward as rw
        >>> from ruleward.worlds.point_robot import RULE, TASK
        >>> env = rw.make_env("point_robot", task=TASK, rules=RULE, max_steps=30)
        >>> env.action_space.shape
        (2,)
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 8}  # noqa: RUF012
    propositions = frozenset({*_PLACES, "hazard"})

    def __init__(self, noise: float = 0.003, *, render_mode: str | None = None) -> None:
        self.noise = _arguments.number("noise", noise, 0)
        if render_mode is not None:
            self.render_mode = _arguments.option("render_mode", render_mode, ["rgb_array"])
        high = np.array([1, 1, _TOP_SPEED, _TOP_SPEED], np.float32)
        self.observation_space = gymnasium.spaces.Box(-high, high)
        self.action_space = gymnasium.spaces.Box(-1, 1, (2,))
        self.position = np.array(_START)
        self.velocity = np.zeros(2)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Put the robot at rest near the lower left corner.

        Args:
            seed: Seeds the start and the gusts.
            options: Not used.
        """
        super().reset(seed=seed, options=options)
        self.position = np.array(_START) + self.np_random.uniform(-0.1, 0.1, 2)
        self.velocity = np.zeros(2)
        return self._observation(), {"labels": self._labels()}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        """Push the robot with the thrust `action`. It slides along a wall that it meets."""
        thrust = _THRUST * np.clip(action, -1.0, 1.0)
        velocity = _MOMENTUM * self.velocity + thrust
        if self.noise > 0:
            velocity = velocity + self.np_random.normal(0.0, self.noise, 2)
        self.velocity = np.clip(velocity, -_TOP_SPEED, _TOP_SPEED)
        self.position = np.clip(self.position + self.velocity, -1.0, 1.0)
        return self._observation(), 0.0, False, False, {"labels": self._labels()}

    def _observation(self) -> Array:
        return np.concatenate([self.position, self.velocity]).astype(np.float32)

    def _labels(self) -> set[str]:
        labels = set()
        for name, centre in _PLACES.items():
            if np.linalg.norm(self.position - centre) < _PLACE_RADIUS:
                labels.add(name)
        for centre in _HAZARDS:
            if np.linalg.norm(self.position - centre) < _HAZARD_RADIUS:
                labels.add("hazard")
        return labels

    def render(self) -> Any:
        """Return the square as rows by columns by RGB. The robot's line shows its next drift."""
        from PIL import Image, ImageDraw, ImageFont

        image = Image.new("RGB", (_PIXELS, _PIXELS), PAPER)
        pen = ImageDraw.Draw(image)
        font = ImageFont.load_default(16)
        scale = _PIXELS / 2
        pen.rectangle([0, 0, _PIXELS - 1, _PIXELS - 1], outline=LINE, width=2)
        for name, centre in _PLACES.items():
            pen.circle(_pixel_at(centre), _PLACE_RADIUS * scale, _COLOURS[name])
            pen.text(_pixel_at(centre), name, INK, font, "mm")
        for centre in _HAZARDS:
            pen.circle(_pixel_at(centre), _HAZARD_RADIUS * scale, HAZARD)
            pen.text(_pixel_at(centre), "hazard", PAPER, font, "mm")
        robot = _pixel_at(self.position)
        pen.line([robot, _pixel_at(self.position + _MOMENTUM * self.velocity)], INK, 3)
        pen.circle(robot, 8, INK, PAPER)
        return np.array(image)


def _pixel_at(point: Any) -> tuple[float, float]:
    x, y = point
    return (1 + x) * _PIXELS / 2, (1 - y) * _PIXELS / 2
