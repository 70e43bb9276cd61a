"""A wrapper that takes several steps for one never hides a violation."""

import copy

import gymnasium
import pytest

import ruleward as rw

RIGHT = 1


class Twice(gymnasium.Wrapper):
    """Repeats each action, and reports the second step."""

    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


class Noops(gymnasium.Wrapper):
    def reset(self, **arguments):
        self.env.reset(**arguments)
        obs, *_, info = self.env.step(RIGHT)
        return obs, info


class Direct(gymnasium.Wrapper):
    def step(self, action):
        self.unwrapped.step(action)
        return self.env.step(action)


class Rarely(gymnasium.Wrapper):
    def step(self, action):
        if self.np_random.random() < 1e-9:
            self.env.step(action)
        return self.env.step(action)


class Line(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(5)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = 0
        return self.step(0)[0], {"labels": set()}  # As LunarLander does.

    def step(self, action):
        self.x = min(self.x + int(action), 4)
        labels = {"L"} if self.x == 3 else set()
        return self.x, -1.0, self.x == 4, False, {"labels": labels, "cost": len(labels)}


def first_step(env):
    env.reset(seed=0)
    return env.step(RIGHT)[-1]


INSIDE = {
    "the world": lambda: rw.GridWorld("SL.g"),
    "a label function": lambda: rw.Labelled(
        rw.GridWorld("S..g"), lambda obs: {".L.g"[obs]} - {"."}
    ),
    "the task": lambda: rw.make_env(rw.GridWorld("SL.g"), task="F g"),
}


@pytest.mark.parametrize("inside", INSIDE)
def test_a_skipped_violation_raises_and_names_the_wrapper(inside):
    env = rw.SafetyMonitor(gymnasium.Wrapper(Twice(INSIDE[inside]())), "G !L")
    with pytest.raises(rw.RulewardError, match=r"Twice takes several steps.*outside"):
        first_step(env)


READERS = [
    {"rules": "G !L"},
    {"task": "F L"},
    {"rules": "G !a", "label_fn": lambda obs: {"a"} if obs == 3 else (), "propositions": ["a"]},
    {"cost": {"L": 1}},
    {"cost": "info"},
    {"cost": lambda obs, action, next_obs: float(next_obs == 3)},
]


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("wrapper", [Twice, Noops, Direct])
def test_the_first_skipped_step_is_refused_whatever_its_labels(wrapper, reader):
    world = Line()
    with pytest.raises(rw.RulewardError, match=f"{wrapper.__name__} takes"):
        first_step(rw.make_env(wrapper(world), **reader))
    assert "step" not in vars(world)


def test_samples_learners_and_vectors_refuse_too():
    options = {"rules": "G !L", "max_steps": 5}
    env = rw.make_env(Twice(Line()), **options)
    envs = rw.make_vec(Twice(Line()), 2, **options)
    envs.reset()
    for call in (
        lambda: rw.sampled_check(env, lambda obs, rng: RIGHT, 0.9, 5),
        lambda: rw.q_learning(env, 5),
        lambda: envs.step([RIGHT, RIGHT]),
    ):
        with pytest.raises(rw.RulewardError, match="Twice takes"):
            call()


def test_a_wrapper_that_skips_nothing_is_left_alone():
    class LooksAhead(gymnasium.Wrapper):
        def reset(self, **arguments):
            return self.env.reset(**arguments)

        def step(self, action):
            copy.deepcopy(self.env).step(action)
            return self.env.step(action)

    env = rw.make_env(LooksAhead(Line()), rules="G !L", cost="info")
    env.reset()
    assert [bool(env.step(RIGHT)[-1]["violated_rules"]) for _ in range(3)] == [False, False, True]


def test_outside_the_rules_it_hides_nothing_from_a_sample_and_gets_no_certificate():
    """This rule is violated only while L holds, so the step that is reported shows nothing."""
    on_lava = rw.DFA([0, 1], 0, [1])
    on_lava.add_edge(0, 1, "L")
    on_lava.add_edge(1, 0, "!L")
    env = Twice(rw.make_env(rw.GridWorld("SL.."), rules=on_lava, max_steps=4))
    assert first_step(env)["violated_rules"] == ()
    assert rw.sampled_check(env, lambda obs, rng: RIGHT, 0.9, 5, seed=0).violation.mean == 1
    with pytest.raises(rw.NotExactError, match="Twice"):
        rw.verify(env, lambda obs, rng: RIGHT, 0.9)


def test_a_learner_counts_a_violation_that_a_wrapper_outside_the_rules_skips():
    on_lava = rw.DFA([0, 1], 0, [1])
    on_lava.add_edge(0, 1, "L")
    on_lava.add_edge(1, 0, "!L")

    class Onwards(Twice):
        def step(self, action):
            return super().step(RIGHT)

    env = Onwards(rw.make_env(rw.GridWorld("SL.."), rules=on_lava, max_steps=4))
    assert rw.q_learning(env, 5, seed=0).violations == 5


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("wrapper", [Twice, Noops, Direct, Rarely])
def test_exploring_finds_a_skipped_step_however_unlikely(wrapper, reader):
    with pytest.raises(rw.RulewardError, match=f"{wrapper.__name__} takes"):
        rw.make_env(wrapper(Line()), explore=True, max_steps=9, **reader)


def test_an_explored_world_may_skip_until_a_rule_reads_its_labels():
    env = rw.Explored(Twice(Line()))
    assert float(rw.solve(env, 0.5).value) == pytest.approx(-1.5)
    with pytest.raises(rw.RulewardError, match="Twice takes"):
        rw.verify(env, lambda obs, rng: RIGHT, 0.5, rules="G !L")


def test_an_explored_wrapper_that_starts_to_skip_is_refused():
    class Repeat(gymnasium.Wrapper):
        def step(self, action):
            return [self.env.step(action) for _ in range(self.times)][-1]

    wrapper = Repeat(Line())
    wrapper.times = 1
    env = rw.make_env(wrapper, rules="G !L", explore=True, max_steps=9)
    assert rw.verify(env, lambda obs, rng: RIGHT, 0.5).violation.low == 1
    assert rw.sampled_check(copy.deepcopy(env), lambda obs, rng: RIGHT, 0.5, 3).violation.mean == 1
    wrapper.times = 2
    with pytest.raises(rw.RulewardError, match="Repeat takes"):
        rw.verify(env, lambda obs, rng: RIGHT, 0.5)
    with pytest.raises(rw.RulewardError, match="Repeat takes"):
        first_step(env)
