"""A memory that the library has never heard of works everywhere, with no other edit.

The battery pays, reads the action and can be violated. The oracle unrolls a corridor by hand.
"""

from functools import cache

import gymnasium
import numpy as np
import pytest
from specimens import stepped

import ruleward as rw
from ruleward._envs.attached import Attached
from ruleward._envs.bind import bind
from ruleward._envs.clock_wrapper import Clock
from ruleward._errors import InputError
from ruleward._report.machines import machines_of
from ruleward._spec.memories.memory import Field, Memory, Role, Update

FULL, SUNLIGHT = 3, 0.25
REST, WALK, RUN = range(3)


class Battery(Memory):
    """Walking uses 1 and running 2, and each unit costs 0.125. Resting in the sun charges it."""

    name = "battery"
    roles = Role.SHOWN | Role.PAYS | Role.VIOLATES
    fields = (Field("charge", FULL + 1),)
    propositions = frozenset({"sun"})
    reads_action = True

    def start(self, labels):
        return (FULL,)

    def read(self, state, step):
        if step.action == REST and "sun" in step.labels:
            return Update((min(state[0] + 1, FULL),), pay=SUNLIGHT)
        return Update((max(state[0] - step.action, 0),), pay=-0.125 * step.action)

    def violated(self, state):
        return state[0] == 0


SUN, PUDDLE, GOAL = 1, 2, 4
STEPS, GAMMA, WORLD_PAY = 8, 0.75, 0.5


def outcomes(cell, action):
    """Each chance, next cell and reward. A cloud may push a resting robot on."""
    if action == REST:
        moves = [(0.75, cell), (0.25, cell + 1)]
    else:
        moves = [(0.75, cell + action), (0.25, cell)]
    return [(p, min(to, GOAL), WORLD_PAY * (to >= GOAL)) for p, to in moves]


def corridor():
    table = [
        [[(p, to, paid, to == GOAL) for p, to, paid in outcomes(cell, a)] for a in range(3)]
        for cell in range(GOAL + 1)
    ]
    labels = {"sun": [SUN], "puddle": [PUDDLE], "goal": [GOAL]}
    return rw.Model.from_outcomes(table, labels=labels)


def make(company, obs_type="flat"):
    """The battery "alone", or "outside" or "inside" a task and a rule."""
    env = rw.make_env(corridor(), max_steps=STEPS)
    if company == "inside":
        env = Attached(env, Battery(), obs_type)
    if company != "alone":
        env = rw.CrossProduct(env, "F goal", obs_type=obs_type)
        env = rw.SafetyMonitor(env, "G !puddle", obs_type=obs_type)
    if company != "inside":
        env = Attached(env, Battery(), obs_type)
    return env


def follow(company, charge, wet, action, cell):
    """Return the charge, the rule, the reward and the violation after arriving in `cell`."""
    if action == REST and cell == SUN:
        charge, reward = min(charge + 1, FULL), SUNLIGHT
    else:
        charge, reward = max(charge - action, 0), -action / 8
    if cell == GOAL:
        reward += WORLD_PAY if company == "alone" else 1
    wet = company != "alone" and (wet or cell == PUDDLE)
    return charge, wet, reward, wet or charge == 0


def oracle(company, figure, choose, steps=STEPS):
    """The "value" or the "risk". `choose` gets the cell, the charge and each action's figure."""

    @cache
    def ahead(cell, charge, wet, left):
        if cell == GOAL or left == 0:
            return 0.0
        figures = [0.0] * 3
        for action in range(3):
            for p, to, _ in outcomes(cell, action):
                *after, reward, violated = follow(company, charge, wet, action, to)
                later = ahead(to, *after, left - 1)
                if figure == "value":
                    figures[action] += p * (reward + GAMMA * later)
                else:
                    figures[action] += p * (1.0 if violated else later)
        return choose(cell, charge, figures)

    return ahead(0, FULL, False, steps)


def optimum(company):
    return oracle(company, "value", lambda cell, charge, figures: max(figures), steps=120)


def habit(cell, charge):
    return REST if cell == SUN and charge < FULL else RUN if cell == SUN else WALK


def by_habit(cell, charge, figures):
    return figures[habit(cell, charge)]


def policy(company):
    return lambda obs, rng: habit(obs[0], obs[1 if company == "inside" else -1])


def holds(bounds, exact):
    return bounds.low - 1e-9 <= exact <= bounds.high + 1e-9 and bounds.high - bounds.low < 1e-5


COMPANY = pytest.mark.parametrize("company", ["alone", "outside", "inside"])
OBS_TYPES = pytest.mark.parametrize("obs_type", ["flat", "box", "discrete", "dict"])


@COMPANY
def test_real_steps(company):
    env, rng, met = make(company, "dict"), np.random.default_rng(0), set()
    for seed in range(40):
        env.reset(seed=seed)
        charge, wet, unsafe, over = FULL, False, 0, False
        while not over:
            action = int(rng.integers(3))
            obs, reward, ended, cut, info = env.step(action)
            charge, wet, paid, violated = follow(company, charge, wet, action, obs["orig"])
            unsafe, over = unsafe + violated, ended or cut
            assert (obs["charge"], reward, ended) == (charge, paid, obs["orig"] == GOAL)
            assert ("battery" in info["violated_rules"]) == (charge == 0)
            assert info["constraint"]["episode"]["cum_unsafe"] == unsafe
            assert info["labels"] <= {"sun", "puddle", "goal"}
            met.add(charge)
    assert met == set(range(FULL + 1))


@COMPANY
def test_verify_and_sampled_check(company):
    env, risk = make(company), oracle(company, "risk", by_habit)
    certificate = rw.verify(env, policy(company), GAMMA)
    assert 0 < risk < 1
    assert holds(certificate.violation, risk)
    assert holds(certificate.value, oracle(company, "value", by_habit, steps=120))
    for sampled in (env, stepped(make(company))):
        check = rw.sampled_check(sampled, policy(company), GAMMA, n_episodes=1000, seed=0)
        assert check.violation.low <= risk <= check.violation.high < risk + 0.1
        assert check.value.low <= oracle(company, "value", by_habit) <= check.value.high


@COMPANY
@OBS_TYPES
def test_solve(company, obs_type):
    env = make(company, obs_type)
    plan = rw.solve(env, GAMMA)
    assert holds(plan.value, optimum(company))
    assert holds(rw.verify(env, plan, GAMMA).value, optimum(company))
    assert env.reset(seed=0)[0] in env.observation_space


def test_a_world_whose_table_is_not_ours_and_whose_actions_start_elsewhere():
    class Corridor(gymnasium.Env):
        observation_space = gymnasium.spaces.Discrete(GOAL + 1)
        action_space = gymnasium.spaces.Discrete(3, start=5)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.cell = 0
            return 0, {"labels": set()}

        def step(self, action):
            which = int(self.np_random.random() > 0.75)
            _, self.cell, paid = outcomes(self.cell, action - 5)[which]
            labels = {"sun"} if self.cell == SUN else set()
            return self.cell, paid, self.cell == GOAL, False, {"labels": labels}

    env = Attached(rw.make_env(Corridor(), max_steps=STEPS, explore=True), Battery())
    assert holds(rw.solve(env, GAMMA).value, optimum("alone"))


def worst_risk(env, company):
    """Find the masks by real steps, and bound the risk of the worst policy within them."""
    rng, allowed, after = np.random.default_rng(0), {}, {}
    for seed in range(1500):
        obs, over = tuple(env.reset(seed=seed)[0].tolist()), False
        start, charge, wet = obs, FULL, False
        while not over:
            allowed[obs] = np.flatnonzero(env.action_masks()).tolist()
            action = int(rng.choice(allowed[obs]))
            seen, reward, ended, cut, _ = env.step(action)
            charge, wet, paid, _ = follow(company, charge, wet, action, seen[0])
            assert reward == paid
            after[obs, action, seen[0]] = tuple(seen.tolist())
            obs, over = tuple(seen.tolist()), ended or cut

    @cache
    def ahead(obs, charge, left, missed):
        risks = []
        for action in allowed[obs]:
            risks.append(0.0)
            for p, to, _ in outcomes(obs[0], action):
                now, _, _, violated = follow(company, charge, False, action, to)
                if violated:
                    risks[-1] += p
                elif to != GOAL and left > 1:
                    there = after.get((obs, action, to))
                    known = there in allowed  # The walk may have missed a rare path.
                    risks[-1] += p * (ahead(there, now, left - 1, missed) if known else missed)
        return max(risks)

    return ahead(start, FULL, STEPS, 0), ahead(start, FULL, STEPS, 1)


@pytest.mark.filterwarnings("ignore:.*shield")
@pytest.mark.parametrize("kind", ["mask", "budget"])
@pytest.mark.parametrize(("company", "bound"), [("alone", 0), ("alone", 0.3), ("outside", 0.7)])
def test_shields(company, bound, kind):
    assert oracle(company, "risk", lambda cell, charge, figures: max(figures)) > bound + 0.1
    env = rw.Shield(make(company), bound, kind=kind)
    low, high = worst_risk(env, company)
    assert low <= env.risk.high + 1e-9 <= bound + 2e-9
    assert high <= bound + 1e-9
    assert rw.verify(env, lambda obs, rng: RUN, GAMMA).violation.low <= high + 1e-9


@COMPANY
@pytest.mark.parametrize(
    "name", ["q_learning", "sarsa", "expected_sarsa", "model_based", "hierarchical", "learn"]
)
def test_learners(company, name):
    learner = getattr(rw, name)
    if (name, company) == ("hierarchical", "alone"):
        with pytest.raises(InputError, match="takes its options from a task"):
            learner(make(company), steps=10)
        return
    stepping = stepped(make(company))
    agents = [learner(env, steps=6000, gamma=GAMMA, seed=0) for env in (make(company), stepping)]
    values = [rw.verify(make(company), agent, GAMMA).value.low for agent in agents]
    assert values[0] == values[1]
    assert values[0] > optimum(company) - 0.1


def test_the_lagrangian_learner_spares_the_battery():
    stepping = stepped(make("alone"))
    for env in (make("alone"), stepping):
        agent = rw.lagrangian(env, steps=10_000, max_risk=0.05, gamma=0.99, seed=0)
        assert rw.verify(make("alone"), agent, GAMMA).violation.high < 0.15


@COMPANY
@OBS_TYPES
def test_vectors(company, obs_type):
    envs, rng = rw.make_vec(make(company, obs_type), 16), np.random.default_rng(0)
    assert envs.compiled
    envs.reset(seed=0)
    states, over = [(FULL, False)] * 16, np.zeros(16, bool)
    for _ in range(30):
        actions = rng.integers(3, size=16)
        obs, rewards, ended, cut, info = envs.step(actions)
        assert obs in envs.observation_space
        for at in range(16):
            if over[at]:
                states[at] = FULL, False
                continue
            cells = {"sun": SUN, "puddle": PUDDLE, "goal": GOAL}
            cell = cells.get(min(info["labels"][at], default=None))
            *states[at], paid, violated = follow(company, *states[at], actions[at], cell)
            assert (rewards[at], info["constraint"]["step"]["cost"][at]) == (paid, violated)
            assert ("battery" in info["violated_rules"][at]) == (states[at][0] == 0)
        over = ended | cut


def test_with_a_clock_the_optimum_is_that_of_one_episode():
    best = oracle("outside", "value", lambda cell, charge, figures: max(figures))
    assert holds(rw.solve(Clock(make("outside")), GAMMA).value, best)


def test_hindsight_replay_would_lose_its_pay():
    space = gymnasium.spaces.Dict(
        dict.fromkeys(["achieved_goal", "desired_goal"], gymnasium.spaces.Discrete(GOAL + 1))
    )
    world = gymnasium.wrappers.TransformObservation(
        rw.make_env(corridor()), lambda cell: {"achieved_goal": cell, "desired_goal": GOAL}, space
    )
    with pytest.raises(InputError, match="cannot go with 'battery'"):
        Attached(world, Battery(), "goal")


def test_pictures_cope_without_an_automaton():
    env = make("outside")
    assert [each.title for each in machines_of(bind(env).spec)][1:] == ["Rule: G !puddle"]
