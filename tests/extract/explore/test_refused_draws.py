"""A draw that cannot be enumerated is refused with its line, however rarely it matters."""

import copy
import functools
import os
import random
import re
import secrets
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from os import urandom
from time import perf_counter

import gymnasium as gym
import numpy as np
import pytest
from explorable import Corridor, Toss, risk_of_advancing, shown_after
from numpy.random import seed as imported_seed

import ruleward as rw

REAL, FOREIGN, CLOCK = "draws a real number", "cannot be enumerated", "reads the clock"
REFUSED = {
    "normal": (lambda env: env.np_random.normal() ** 2 > 81, REAL),
    "zipf": (lambda env: np.random.zipf(2) > 99, "zipf"),
    "Pareto": (lambda env: random.paretovariate(2) > 9, "paretovariate"),
    "spiky gamma": (lambda env: env.np_random.gamma(0.01) > 0, "shape below 1"),
    "spawn": (lambda env: env.np_random.spawn(1)[0].random() < 1e-9, "spawn"),
    "squared": (lambda env: env.np_random.random() ** 2 < 1e-9, REAL),
    "two compared": (lambda env: random.random() < random.random(), REAL),
    "float": (lambda env: float(np.random.rand()) % 0.5 < 1e-9, REAL),
    "logarithm": (lambda env: np.log(env.np_random.random()) < -99, REAL),
    "kept": (lambda env: setattr(env, "noise", random.random()), REAL),
    "Box": (lambda env: gym.spaces.Box(0, 1).sample()[0] < 1e-9, REAL),
    "seeded": (lambda env: np.random.seed(0), "seeds a generator"),
    "imported seed": (lambda env: imported_seed(0), "seeds a generator"),
    "bits": (lambda env: env.np_random.bit_generator.random_raw() == 0, FOREIGN),
    "new bits": (lambda env: np.random.Generator(np.random.PCG64()).random() < 1e-9, FOREIGN),
    "copied": (lambda env: copy.deepcopy(env.np_random).random() < 1e-9, FOREIGN),
    "urandom": (lambda env: os.urandom(8) == bytes(8), FOREIGN),
    "imported urandom": (lambda env: urandom(8) == bytes(8), FOREIGN),
    "secrets": (lambda env: secrets.randbelow(10**9) == 0, FOREIGN),
    "SystemRandom": (lambda env: random.SystemRandom().random() < 1e-9, FOREIGN),
    "uuid": (lambda env: uuid.uuid4().int == 0, FOREIGN),
    "time": (lambda env: time.time() % 1 < 1e-9, CLOCK),
    "nanoseconds": (lambda env: time.monotonic_ns() % 10**9 == 0, CLOCK),
    "imported clock": (lambda env: perf_counter() - 5 < 0, CLOCK),
}


def line_of(function, offset=0):
    return re.escape(f"{__file__}, line {function.__code__.co_firstlineno + offset},")


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused_with_its_line(name):
    draw, cause = REFUSED[name]
    with pytest.raises(rw.NotExactError, match=f"{line_of(draw)}.*({cause})"):
        rw.Explored(Corridor(draw))


def test_pytorch_is_refused_with_its_line():
    import torch

    def draw(env):
        return torch.rand(1).item() < 1e-9

    with pytest.raises(rw.NotExactError, match=f"{line_of(draw, 1)}.*{FOREIGN}"):
        rw.Explored(Corridor(draw))
    own = Corridor(lambda env: torch.rand(1, generator=env.rng) < 1e-9, rng=torch.Generator())
    with pytest.raises(rw.NotExactError, match="'rng'"):
        rw.Explored(own)


def test_a_held_system_random_is_refused():
    world = Corridor(lambda env: env.rngs[0].random() < 1e-9)
    world.rngs = [random.SystemRandom(), random.Random(0)]
    with pytest.raises(rw.NotExactError, match=FOREIGN):
        rw.Explored(world)


def test_a_refusal_that_the_environment_catches_still_counts():
    def draw(env):
        try:
            return env.np_random.wald(1, 1) > 9
        except Exception:
            return False

    with pytest.raises(rw.NotExactError, match=f"{line_of(draw, 2)}.*wald"):
        rw.Explored(Corridor(draw))


def test_a_draw_in_another_thread_is_refused():
    def draw(env):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(random.random).result() < 1e-9

    with pytest.raises(rw.NotExactError, match=FOREIGN):
        rw.Explored(Corridor(draw))


def test_a_generator_that_is_made_late_and_kept_out_of_sight_is_refused():
    rng = functools.cache(lambda: np.random.default_rng(5))
    with pytest.raises(rw.NotExactError, match=FOREIGN):
        rw.Explored(Corridor(lambda env: rng().random() < 1e-9))


def test_a_stand_in_that_is_kept_out_of_sight_becomes_an_ordinary_generator():
    rng = functools.cache(lambda: np.random.default_rng())
    rw.Explored(Corridor(lambda env: rng().random() < 1e-9))
    assert rng.cache_info().currsize == 1
    assert len(set(rng().integers(2**40, size=5).tolist())) == 5


def test_a_generator_with_methods_of_its_own_is_not_taken_for_an_ordinary_one():
    class Loaded(random.Random):
        def random(self):
            return super().random() ** 2

    with pytest.raises(rw.NotExactError, match="'rng' holds a Loaded"):
        rw.Explored(Corridor(lambda env: env.rng.random() < 0.01, rng=Loaded(0)))


def test_a_generator_that_is_seeded_and_kept_is_refused():
    def far(env):
        env.rng = env.rng or np.random.default_rng(1)

    with pytest.raises(rw.NotExactError, match="a seed of its own"):
        rw.Explored(Corridor(far, rng=None))


def test_a_seed_does_not_excuse_a_reset_that_draws_from_elsewhere():
    class Shifted(Corridor):
        def reset(self, *, seed=None, options=None):
            self.cell = int(secrets.randbelow(10**9) == 0)
            return self.cell, {}

    with pytest.raises(rw.NotExactError, match=f"{line_of(Shifted.reset, 1)}.*{FOREIGN}"):
        rw.Explored(Shifted(), seed=1)


def test_the_clock_may_be_read_for_a_log():
    world = Corridor(lambda env: env.log.append(time.time() - 5), log=[])
    assert rw.Explored(world, ignore="log").known_world(rewards=True).model.n_states == 32
    assert world.log == []


def test_a_generator_that_a_step_seeds_and_drops_is_no_draw():
    falls = np.random.default_rng(30).random() < 0.5
    world = Corridor(lambda env: np.random.default_rng(env.cell).random() < 0.5)
    assert (falls, risk_of_advancing(world)) == (True, pytest.approx(1))


def test_cartpole_is_refused_for_its_real_valued_draw():
    with pytest.raises(rw.NotExactError, match=rf"cartpole.py, line \d+, in reset, it {REAL}"):
        rw.Explored(gym.make("CartPole-v1"))


def test_drawing_until_it_succeeds_is_followed():
    def draw(env):
        while env.np_random.integers(2) == 0:
            pass
        return 0

    assert shown_after(Toss(draw)) == [{0: pytest.approx(1)}]


def test_a_draw_with_too_many_results_is_refused_at_the_limit():
    with pytest.raises(rw.LimitError, match="explored_branches"):
        rw.Explored(Toss(lambda env: env.np_random.integers(2**31) % 2))
