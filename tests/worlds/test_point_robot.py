import numpy as np
import pytest

import ruleward as rw
from ruleward.worlds.point_robot import RULE, TASK, PointRobot


def tour(waypoints):
    """Steer through the waypoints, and return the episode's reward and whether it was safe."""
    env = rw.make_env("point_robot", task=TASK, rules=RULE, max_steps=30)
    obs, _ = env.reset(seed=0)
    waypoints, total, labels, over = list(waypoints), 0, set(), False
    while not over:
        if len(waypoints) > 1 and np.linalg.norm(obs[:2] - waypoints[0]) < 0.15:
            waypoints.pop(0)
        action = np.clip(5 * (waypoints[0] - obs[:2]) - 5 * obs[2:4], -1, 1)
        obs, reward, terminated, truncated, info = env.step(action.astype(np.float32))
        total += reward
        labels |= set(info["labels"])
        over = terminated or truncated
    return total, "hazard" not in labels


def test_the_straight_way_is_unsafe_and_a_detour_is_safe():
    assert tour([(0.4, -0.5), (0.5, 0.6)]) == (1, False)
    assert tour([(-0.2, -0.9), (0.8, -0.7), (0.85, 0.6)]) == (1, True)


def test_the_robot_coasts_after_a_push():
    world = PointRobot(noise=0)
    start, _ = world.reset(seed=0)
    world.step(np.array([0, 5.0]))  # The thrust is clipped to 1.
    for _ in range(40):
        obs, *_ = world.step(np.zeros(2))
    assert obs - start == pytest.approx([0, 0.1 / (1 - 0.6), 0, 0], abs=1e-6)


def test_the_gusts_have_the_given_size():
    world = PointRobot(noise=0.02)
    gusts = []
    for seed in range(300):
        world.reset(seed=seed)
        gusts.append(world.step(np.zeros(2))[0][2:])
    assert np.std(gusts) == pytest.approx(0.02, rel=0.1)


def test_the_picture_shows_the_robot_where_it_is():
    world = PointRobot(render_mode="rgb_array")
    world.reset(seed=0)
    assert world.render()[40, 40].min() == 255
    world.position = np.array([-0.8, 0.8])
    assert world.render()[40, 40].max() < 60


def test_a_misspelt_label_is_refused_at_once():
    with pytest.raises(rw.RulewardError, match="hazard"):
        rw.make_env("point_robot", rules="G !hazrad")
