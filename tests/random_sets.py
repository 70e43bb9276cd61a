"""Small random sets of worlds, and their figures by brute force and by Storm.

Neither oracle shares any code with Ruleward. States 0 to 2 are plain, and the rest have the names
below. The task is "F goal" and the rule "G !bomb", so a figure needs no product: it only stops at
some states. Every probability is a binary fraction, which floats hold exactly.
"""

import itertools
from dataclasses import replace
from fractions import Fraction

import numpy as np

import ruleward as rw
from ruleward._mdp.uncertainty import Intervals

BOMB, GOAL, SINK = 3, 4, 5
ACTING = range(4)
N_STATES = 6
KINDS = ("plain", "lower bounds of 0", "slow chains", "end components", "all three")
ROUNDING = 1e-11


def corners_of(low, high):
    """Return the vertices of the distributions within the intervals: fill them in every order."""
    found = set()
    for order in itertools.permutations(range(len(low))):
        chances = list(low)
        for at in order:
            chances[at] += min(high[at] - low[at], 1 - sum(chances))
        found.add(tuple(chances))
    return sorted(found)


def random_row(rng, kind, state, size):
    """Return one action's successors, and two distributions over them."""
    if kind == "all three":
        kind = rng.choice(KINDS[1:4])
    if kind == "end components" and rng.random() < 0.35:
        return [state ^ 1], [[1.0], [1.0]]
    successors = rng.permutation(N_STATES)[:size].tolist()
    shares = rng.integers(1, 8, (2, size)) / 16
    if kind == "slow chains" and rng.random() < 0.7:
        successors = [state, *(each for each in successors if each != state)][:size]
        shares *= 2.0 ** -rng.integers(8, 22)
    if kind in ("lower bounds of 0", "end components"):
        shares[0] *= rng.random(size) < 0.4
    shares[:, 0] = 1 - shares[:, 1:].sum(axis=1)
    return successors, shares.tolist()


class RandomSet:
    """A set of worlds with a time limit or none, and a policy that may mix its actions."""

    def __init__(self, seed, *, is_hull=False, limited=True, has_unknowns=False):
        rng = np.random.default_rng(seed)
        self.is_hull = is_hull
        self.has_unknowns = has_unknowns
        self.limit = int(rng.integers(1, 13)) if limited else None
        self.gamma = float(rng.choice([0.5, 0.9, 0.99]))
        self.clock = limited and bool(rng.random() < 0.3)
        self.paid = (rng.integers(-2, 3, N_STATES) / 4).tolist()  # On entering each state.
        self.rows = {
            (state, action): random_row(rng, KINDS[seed % len(KINDS)], state, 3 - action)
            for state in ACTING
            for action in range(2)
        }
        self.shares = np.eye(2)[rng.integers(2, size=N_STATES)]
        if rng.random() < 0.5:
            self.shares[rng.permutation(ACTING)[:3]] = 0.25, 0.75
        self.start = {0: 1.0}
        self.start_corners = [(1.0, 0.0, 0.0)]  # Of state 0, the bomb and a start never seen.
        self.start_sets = None
        if has_unknowns:
            self.paid[SINK] = 0.0
            if rng.random() < 0.5:
                self.start = {0: 0.75, BOMB: 0.25}
                self.start_sets = [0.5, 0.125, 0.0], [0.875, 0.375, 0.125]
                self.start_corners = corners_of(*self.start_sets)

    def intervals(self, state, action):
        pair = self.rows[state, action][1]
        return np.min(pair, axis=0).tolist(), np.max(pair, axis=0).tolist()

    def corners(self, state, action):
        """Return (corners, states): the distributions among which nature picks."""
        successors, listed = self.rows[state, action]
        if not self.is_hull:
            listed = corners_of(*self.intervals(state, action))
        dense = np.zeros((len(listed), N_STATES))
        dense[:, successors] = listed
        return dense

    # Ruleward's figures.

    def _world(self, chances_of):
        table = [[[(1.0, state, 0.0, True)]] * 2 for state in range(N_STATES)]
        for (state, action), (successors, _) in self.rows.items():
            pairs = zip(chances_of(state, action), successors, strict=True)
            table[state][action] = [(p, to, self.paid[to], to == SINK) for p, to in pairs]
        labels = {"bomb": [BOMB], "goal": [GOAL], "sink": [SINK]}
        return rw.Model.from_outcomes(table, self.start, labels=labels)

    def model(self):
        if self.is_hull:
            first = self._world(lambda *choice: self.rows[choice][1][0])
            second = self._world(lambda *choice: self.rows[choice][1][1])
            return rw.Model.hull([first, second])
        model = self._world(lambda *choice: zip(*self.intervals(*choice), strict=True))
        if not self.has_unknowns:
            return model
        # Entering the sink stands for the outcomes that logs never showed.
        arrays = model._arrays
        events = arrays.events
        unknown = np.array(["sink" in events.labels(at) for at in range(len(events.label))])
        arrays = replace(arrays, events=events._replace(unknown=unknown))
        if self.start_sets:
            arrays = replace(arrays, start_sets=Intervals(*np.array(self.start_sets)))
        model._arrays = arrays
        return model

    def env(self, **more):
        settings = {"max_steps": self.limit, "clock": self.clock, "obs_type": "discrete", **more}
        return rw.make_env(self.model(), task="F goal", rules="G !bomb", **settings)

    def policy(self, env):
        """Return the policy as an array. The world's state is an observation's leading digit."""
        return self.shares.repeat(env.observation_space.n // N_STATES, axis=0)

    def figures(self):
        """Return what the public calls give, under the names that the oracles use."""
        env = self.env(world_reward=float(not self.has_unknowns), cost={"bomb": 1})
        proof = rw.verify(env, self.policy(env), self.gamma)
        found = {name: getattr(proof, name) for name in ("success", "safe_success", "violation")}
        found["max_success"] = rw.max_success(env)
        found["max_safe_success"] = rw.max_success(env, safe=True)
        found["min_violation"] = rw.min_violation(env)
        found["value"] = proof.value
        found["optimum"] = proof.optimum
        if self.limit and not self.has_unknowns:
            found["cost"] = proof.cost
            found["return"] = rw.exact_return(env, self.policy(env), self.gamma)
        # A plan's own worst case must be the best guarantee.
        plan = rw.solve(env, self.gamma)
        own = rw.verify(env, plan, self.gamma).value
        found["plan"] = rw.Bounds(own.low, plan.value.high)
        if not self.limit:
            env = self.env()
            plan = rw.solve(env, 1)
            found["plan at gamma 1"] = rw.Bounds(rw.exact_return(env, plan, 1).low, plan.value.high)
        return found

    # Brute force.

    def by_brute_force(self):
        """Return each figure's two ends."""
        entering = np.eye(N_STATES)
        pay = entering[GOAL] + np.array(self.paid) * (not self.has_unknowns)
        chance = {"steps": self.limit, "gamma": 1.0}
        success = {"pay": entering[GOAL], "going_on": ACTING, **chance}
        safe = {"pay": entering[GOAL], "going_on": range(3), **chance}
        risk = {"pay": entering[BOMB], "going_on": range(3), **chance}
        value = {"pay": pay, "going_on": ACTING, "gamma": self.gamma}
        steps = self.limit if self.clock else None
        found = {
            "success": self._ends(None, **success),
            "safe_success": self._ends(None, **safe),
            "violation": self._ends(None, **risk),
            "max_success": self._ends(np.max, **success),
            "max_safe_success": self._ends(np.max, **safe),
            "min_violation": self._ends(np.min, **risk),
            "value": self._ends(None, steps=steps, **value),
            "optimum": self._ends(np.max, steps=steps, **value),
        }
        found["plan"] = found["optimum"]
        if self.limit and not self.has_unknowns:
            found["cost"] = self._ends(None, entering[BOMB], ACTING, **chance)
            found["return"] = self._ends(None, steps=self.limit, **value)
        if not self.limit:
            found["plan at gamma 1"] = found["max_success"]
        return found

    def _ends(self, agent, pay, going_on, steps, gamma):
        """`agent` picks among the actions' values, or is None for the policy."""
        ends = []
        for nature, unknown in (np.min, 0.0), (np.max, 1.0):
            paid = pay.copy()
            if self.has_unknowns:
                paid[SINK] = unknown
            if steps:
                values = self._within(agent, nature, paid, going_on, steps, gamma)
            else:
                values = self._ever(agent, nature, paid, going_on, gamma)
            at_bomb = values[BOMB] if BOMB in going_on else paid[BOMB]
            ends.append(nature(np.array(self.start_corners) @ [values[0], at_bomb, unknown]))
        return ends

    def _within(self, agent, nature, pay, going_on, steps, gamma):
        corners = {choice: self.corners(*choice) for choice in self.rows}
        values = np.zeros(N_STATES)
        for _ in range(steps):
            worth = pay + gamma * values
            for state in going_on:
                by_action = [nature(corners[state, action] @ worth) for action in range(2)]
                values[state] = agent(by_action) if agent else self.shares[state] @ by_action
        return values

    def _ever(self, agent, nature, pay, going_on, gamma):
        """Try every pair of strategies that are deterministic and have no memory, which suffice."""
        policies = [self.shares]
        if agent:
            policies = np.eye(2)[list(itertools.product(range(2), repeat=len(going_on)))]
        found = []
        for shares in policies:
            options = []
            for state in going_on:
                first, second = (shares[state, a] * self.corners(state, a) for a in range(2))
                options.append(np.unique((first[:, None] + second).reshape(-1, N_STATES), axis=0))
            picks = np.indices([len(each) for each in options]).reshape(len(options), -1)
            chains = np.stack([each[pick] for each, pick in zip(options, picks, strict=True)], 1)
            found.append(nature(chain_values(chains, pay, gamma), axis=0))
        return (agent or np.max)(found, axis=0)

    # Storm.

    def by_storm(self, path):
        """Return the exact ends of each probability within the limit. It takes only intervals."""
        found = {}
        for own, best, direction, target, stops in (
            ("success", "max_success", "max", "goal", ()),
            ("safe_success", "max_safe_success", "max", "goal", (BOMB,)),
            ("violation", "min_violation", "min", "bomb", (BOMB,)),
        ):
            path.write_text(self._drn(stops, mixed=False))
            found[best] = storm_ends(path, f'P{direction}=? [F<={self.limit} "{target}"]')
            path.write_text(self._drn(stops, mixed=True))
            found[own] = storm_ends(path, f'Pmax=? [F<={2 * self.limit} "{target}"]')
        return found

    def _drn(self, stops, *, mixed):
        """If `mixed`, the policy's draw is a step of its own, into a state for each action."""

        def lines_of(choice):
            return zip(self.rows[choice][0], *self.intervals(*choice), strict=True)

        states = []
        for state in range(N_STATES):
            if state in stops or state not in ACTING:
                states.append([[(state, 1, 1)]])
            elif mixed:
                shares = enumerate(self.shares[state], N_STATES + 2 * state)
                states.append([[(to, share, share) for to, share in shares if share]])
            else:
                states.append([lines_of((state, action)) for action in range(2)])
        if mixed:
            states += [[lines_of(choice)] for choice in self.rows]
        names = {0: "init", BOMB: "bomb", GOAL: "goal"}
        text = "@type: MDP\n@parameters\n\n@reward_models\n\n"
        text += f"@nr_states\n{len(states)}\n@nr_choices\n{sum(map(len, states))}\n@model\n"
        for state, choices in enumerate(states):
            text += f"state {state} {names.get(state, '')}\n"
            for action, lines in enumerate(choices):
                text += f"\taction {action}\n"
                for to, low, high in sorted(lines):
                    text += f"\t\t{to} : [{Fraction(low)}, {Fraction(high)}]\n"
        return text


def chain_values(chains, pay, gamma):
    """Solve (chains, n, states), whose first n states go on, by eliminating one after another.

    Nothing is subtracted, so slow chains lose no digits. A state that is never left is worth 0.
    """
    n = chains.shape[1]
    reward = chains @ pay
    moves = gamma * chains[:, :, :n]
    leaving = gamma * chains[:, :, n:].sum(axis=2) + (1 - gamma)
    for state in range(n):
        moves[:, state, state] = 0.0
        mass = moves[:, state].sum(axis=1) + leaving[:, state]
        stuck = mass == 0
        mass[stuck] = leaving[stuck, state] = 1.0
        moves[:, state] /= mass[:, None]
        leaving[:, state] /= mass
        reward[:, state] /= mass
        into = moves[:, :, state].copy()
        moves[:, :, state] = 0.0
        moves += into[:, :, None] * moves[:, None, state]
        leaving += into * leaving[:, None, state]
        reward += into * reward[:, None, state]
    return reward


def storm_ends(path, question):
    import stormpy

    model = stormpy.build_model_from_drn[stormpy.RationalInterval](path)
    ends = []
    modes = stormpy.UncertaintyResolutionMode
    for mode in modes.MINIMIZE, modes.MAXIMIZE:
        formula = stormpy.parse_property(question)
        result = stormpy.model_checking(model, formula, uncertainty_resolution_mode=mode)
        ends.append(Fraction(str(result.get_value(model.initial_states[0]))))
    return ends


def faults(ours, truth):
    """Return a line for each figure that fails to hold the true ends, or has one too far out."""
    found = []
    for name, (low, high) in truth.items():
        bounds = ours[name]
        slack = ROUNDING * max(1, abs(low), abs(high))
        tolerance = 2e-6 if "plan" in name else 1e-6  # A plan is solved, and then checked.
        gaps = low - bounds.low, bounds.high - high
        if not all(-slack <= gap <= tolerance + slack for gap in gaps):
            found.append(f"{name}: {bounds!r} for {float(low)!r} to {float(high)!r}")
    return found
