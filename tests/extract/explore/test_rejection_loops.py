"""Loops that draw until they succeed, against probabilities worked out by hand."""

import math

import gymnasium as gym
import pytest

import ruleward as rw


class Once(gym.Env):
    """Its one step shows what `place` returns."""

    observation_space = gym.spaces.Discrete(100)
    action_space = gym.spaces.Discrete(1)

    def __init__(self, place):
        self.place = place

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return 0, {}

    def step(self, action):
        return int(self.place(self)), 0.0, True, False, {}


def chances(place, **arguments):
    source = rw.Explored(Once(place), **arguments).source(rewards=True)
    mdp = source.world.model.mdp
    found = {}
    for state, probability in zip(mdp.successor, mdp.probability, strict=True):
        found[source.observe(state)] = found.get(source.observe(state), 0) + probability
    return found


def exactly(expected):
    return pytest.approx(expected, rel=1e-11, abs=0)


def free_cell(env, taken=(0, 2)):
    while True:
        cell = env.np_random.integers(5)
        if cell not in taken:
            return cell


def checked_first(env):
    cell = env.np_random.integers(5)
    while cell in (0, 2):
        cell = env.np_random.integers(5)
    return cell


def in_an_attribute(env):
    while env.cell in (0, 2):
        env.cell = int(env.np_random.integers(5))
    return env.cell


def counted(env, most=math.inf, rejects=lambda cell: cell in (0, 2)):
    tries = 0
    while True:
        if tries > most:
            raise RecursionError
        tries += 1
        cell = env.np_random.integers(5)
        if rejects(cell):
            continue
        break
    return cell


def swallowing(env):
    while True:
        try:
            return free_cell(env)
        except:  # noqa: E722
            continue


@pytest.mark.parametrize("place", [free_cell, checked_first, in_an_attribute, counted, swallowing])
def test_the_chance_of_a_rejected_round_is_shared_out(place):
    assert chances(place) == exactly(dict.fromkeys([1, 3, 4], 1 / 3))


@pytest.mark.parametrize("most", [3, 15, 30, 100])
def test_a_loop_gives_up_with_the_chance_of_so_many_failures(most):
    def place(env):
        wanted = 4
        try:
            return counted(env, most, lambda cell: cell != wanted)
        except Exception:
            return 9

    failing = 0.8 ** (most + 1)
    assert chances(place) == exactly({4: 1 - failing, 9: failing})


def stops_at_equality(env):
    tries = 0
    while True:
        tries += 1
        if env.np_random.random() < 0.1:
            return 1
        if tries == 25:
            return 0


def compares_the_other_way(env, most=24.5):
    tries = 0
    while most >= tries:
        if env.np_random.random() < 0.1:
            return 1
        tries += 1
    return 0


@pytest.mark.parametrize("place", [stops_at_equality, compares_the_other_way])
def test_each_way_of_counting_gives_up_in_its_own_round(place):
    assert chances(place) == exactly({0: 0.9**25, 1: 1 - 0.9**25})


def test_a_loop_that_runs_out_keeps_its_last_draw():
    def place(env):
        tries = 0
        cell = 0
        while cell < 9 and tries < 25:
            tries += 1
            cell = max(cell // 5, env.np_random.choice([0, 5, 9], p=[0.45, 0.45, 0.1]))
        return cell

    failing = 0.9**25
    assert chances(place) == exactly(
        {0: failing / 4, 1: failing / 4, 5: failing / 2, 9: 1 - failing}
    )


def test_one_loop_serves_several_things_in_turn():
    def place(env):
        taken = [0]
        for _ in [None, None]:
            taken.append(free_cell(env, taken))
        return 10 * taken[1] + taken[2]

    pairs = [10 * a + b for a in range(1, 5) for b in range(1, 5) if a != b]
    assert chances(place) == exactly(dict.fromkeys(pairs, 1 / 12))


@pytest.mark.parametrize("ignore", [(), ("cell",)])
def test_what_a_rejected_round_leaves_behind_counts(ignore):
    def in_a_local(env):
        odd = 0
        while env.np_random.random() < 0.5:
            odd = 1 - odd
        return odd

    def in_the_world(env):
        env.cell = 0
        while env.np_random.random() < 0.5:
            env.cell = 1 - env.cell
        return env.cell

    for place in in_a_local, in_the_world:
        assert chances(place, ignore=ignore) == exactly({0: 2 / 3, 1: 1 / 3})


def test_a_counter_that_is_used_is_not_left_out():
    def place(env):
        tries = 0
        while tries < 30:
            tries += 1
            if env.np_random.integers(2):
                break
        return tries

    assert chances(place) == exactly({n: 0.5 ** min(n, 29) for n in range(1, 31)})


def test_a_loop_with_no_way_out_is_refused():
    def place(env):
        return free_cell(env, range(5 * int(env.np_random.random() < 1e-9)))

    with pytest.raises(rw.NotExactError, match="step draws in a loop that may never end"):
        chances(place)


def counting_for_ever(env):
    tries = 0
    while env.np_random.random() < 0.99:
        tries += 1
    return tries % 2


@pytest.mark.parametrize("seed", [None, 0])
def test_a_loop_in_step_that_cannot_be_followed_is_not_blamed_on_reset(seed):
    with pytest.raises(rw.NotExactError, match="its step makes over") as refusal:
        chances(counting_for_ever, seed=seed)
    assert "seed=" not in str(refusal.value)


def test_a_loop_in_reset_is_followed_or_a_seed_is_advised():
    class Placing(Once):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.cell = int(self.place(self))
            return self.cell, {}

        def step(self, action):
            return self.cell, float(self.cell), True, False, {}

    assert float(rw.solve(rw.Explored(Placing(free_cell)), 0.9).value) == pytest.approx(8 / 3)
    with pytest.raises(rw.NotExactError, match=r"its reset makes over.*seed="):
        rw.Explored(Placing(counting_for_ever))
    rw.Explored(Placing(counting_for_ever), seed=range(3))


class Hopper(gym.Env):
    """Hops to one of the next `reach` cells of a ring that is no multiple of 3, or else stays."""

    action_space = gym.spaces.Discrete(1)

    def __init__(self, size, reach=6):
        self.observation_space = gym.spaces.Discrete(size)
        self.size = size
        self.reach = reach

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 1
        return self.cell, {}

    def step(self, action):
        tries = 0
        while tries < 25:
            tries += 1
            cell = (self.cell + 1 + int(self.np_random.integers(self.reach))) % self.size
            if cell % 3:
                self.cell = cell
                break
        return self.cell, 0.0, False, False, {}


def test_every_state_of_a_world_with_a_loop_has_its_exact_chances():
    source = rw.Explored(Hopper(150)).source(rewards=True)
    model = source.world.model
    mdp = model.mdp
    staying = 3.0**-25
    assert model.n_states == 100
    for state in range(100):
        cell = source.observe(state)
        ahead = [(cell + hop) % 150 for hop in range(1, 7) if (cell + hop) % 3]
        choice = model.choice(state, 0)
        outcomes = range(mdp.first_outcome[choice], mdp.first_outcome[choice + 1])
        found = {source.observe(mdp.successor[at]): mdp.probability[at] for at in outcomes}
        assert found == exactly({cell: staying, **dict.fromkeys(ahead, (1 - staying) / 4)})


def test_slow_work_is_refused_with_the_loop_of_its_step(monkeypatch):
    monkeypatch.setattr(rw.limits, "explored_seconds", 1)
    with pytest.raises(rw.LimitError, match="in step, its step has a loop") as refusal:
        rw.Explored(Hopper(30_000, reach=300), seed=0)
    assert "seed=" not in str(refusal.value)
