"""The shield that keeps a bound for each rule, and the proof that it does.

Level k gives each rule r a budget b[r, s, k] in each state s. At that level an action is allowed if
one next level j passes the test of `budget.py` for every rule at once. That file's induction then
holds for each rule by itself, in the process that stops at this rule's violation only. So it holds
whatever other rules have been violated, provided that some action is always allowed.

A mask is judged by the worst policy that it allows, for each rule in turn.
"""

from collections.abc import Mapping
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from ruleward._arrays import Floats, Indices, Mask, indices
from ruleward._errors import LimitError
from ruleward._extract.known_world import KnownWorld
from ruleward._product.product import Product
from ruleward._product.shield_table import FORBIDDEN, Permissions
from ruleward._product.shields.budget import next_levels, start_risks, values_at_levels
from ruleward._product.shields.joint_levels import N_LEVELS, aims_of, joint_budgets, priced_policy
from ruleward._product.shields.rule_risks import Cautious, Guarded, RuleRisks
from ruleward._product.shields.worst_world import Violations, episode_steps, worst_episodes
from ruleward._product.transitions import TransitionTable
from ruleward._solvers.bounds import Bounds, Precision, rounded
from ruleward._solvers.reachability import probability
from ruleward._spec.memories.memory import Memory
from ruleward._spec.memories.specification import Specification

_PRECISION = Precision.of_probability(1e-6)
_ROUTE_PRICES = (0.0, 0.1, 1.0, 10.0, 100.0)  # For a whole bound, in units of the value at stake.
_RAISES = 6
_COMPARING_WORK = 10**9  # Outcomes times levels times steps, over all the tables compared.
_CLEARLY_BETTER = 0.01


class JointShield(NamedTuple):
    """What is allowed before a violation and after one, and each rule's proven risk, (rules,)."""

    permissions: Permissions
    afterwards: Permissions
    promised: Floats


def guarded_rules(
    world: KnownWorld, product: Product, bounds: Mapping[Memory, float]
) -> list[Guarded]:
    """Return the rules that have these `bounds`, as they are in the `restarting` product."""
    restarted = {memory.follows: memory for memory in product.spec.rules}
    found = []
    for rule, bound in bounds.items():
        hits = product.table.violated_by(restarted[rule]).ravel()
        # A rule that starts again passes over a violation at reset, so the rule itself is asked.
        at_start = TransitionTable(Specification((rule,)), world).violated_at_start()
        found.append(Guarded(hits, np.tile(at_start, len(product.spec.drawn_tasks)), bound))
    return found


def joint_shield(
    product: Product, rules: list[Guarded], steps: int | None, kind: str
) -> JointShield | None:
    """Return a shield of that kind which keeps each rule's bound, or None if none is found.

    Levels bound the risk of an unlimited run. Where only the time limit makes the bounds possible,
    a budget has the mask as its one level.
    """
    risks = _risks_of(product, rules, steps)
    found = None
    if kind == "budget":
        cautious = risks.cautious(None)
        if (cautious.at_start <= risks.bounds).all():
            found = _best_budget(risks, cautious)
    if found is None:
        found = _widest_mask(risks, risks.cautious(steps))
    if found is None:
        return None
    promised = np.ones(len(rules))
    promised[[rule.bound < 1 for rule in rules]] = found.promised
    return found._replace(promised=promised)


def bounds_in_reach(
    products: list[tuple[Product, list[Guarded]]], steps: int | None, kind: str
) -> list[float]:
    """Return bounds, none below the rules' own, for which each of the products gets a shield."""
    bounds = np.array([rule.bound for rule in products[0][1]])
    for attempt in range(_RAISES):
        needed = bounds.copy()
        for product, rules in products:
            if (bounds < 1).any():
                asked = [rule._replace(bound=b) for rule, b in zip(rules, bounds, strict=True)]
                least = _least_promised(_risks_of(product, asked, steps), kind)
                needed[bounds < 1] = np.maximum(needed[bounds < 1], least)
        if (needed <= bounds).all():
            return [float(bound) for bound in bounds]
        # The search goes by the bounds, so the raised ones are put to it in their turn.
        for at in np.flatnonzero(needed > bounds):
            bounds[at] = min(float(rounded(needed[at] * 1.1**attempt, 3, up=True)), 1.0)
    return [1.0] * len(bounds)


def proven_jointly(risks: RuleRisks, budgets: Floats, fallback: Indices) -> JointShield | None:
    """Return the shield with these budgets, (rules, states, levels), if they prove the bounds.

    `fallback` has the choice that replaces a forbidden one in each state.
    """
    # A rule's test passes for every level up to its highest only if budgets never fall.
    if not ((budgets >= 0) & (budgets <= 1)).all() or (np.diff(budgets, axis=2) < 0).any():
        return None
    pairs = list(zip(risks.each, budgets, strict=True))
    after = np.minimum.reduce([next_levels(process, own) for process, own in pairs])
    promised = np.array([start_risks(process, own) for process, own in pairs])
    within = np.flatnonzero((promised <= risks.bounds[:, None]).all(axis=0))
    if not len(within) or (after[fallback] == FORBIDDEN).any():
        return None
    product = risks.product
    shape = product.n_states, product.table.model.n_actions, budgets.shape[2]
    next_level = np.full(shape, FORBIDDEN, np.int8)
    next_level[product.mdp.choice_states(), product.action] = after
    first = int(within[-1])
    # What may still be run, of all the rules that are guarded.
    in_all = np.minimum(budgets.sum(axis=0), 1.0)
    permissions = Permissions(next_level, product.actions_of(fallback), (first,), in_all)
    return JointShield(permissions, _capped(risks, budgets, permissions), promised[:, first])


def _capped(risks: RuleRisks, budgets: Floats, permissions: Permissions) -> Permissions:
    """Return permissions under which a violation leaves no rule a budget above its bound.

    The proof asks nothing of a rule's budget once that rule is violated, so it could be any.
    Acting at a lower level only lowers budgets, which keeps every other rule's promise.
    """
    product = risks.product
    entries = np.zeros(product.n_states, np.bool_)
    for rule in risks.rules:
        reached = product.mdp.successor[rule.hits[product.event]]
        entries[reached[reached >= 0]] = True
        entries[: len(rule.at_start)] |= rule.at_start
    within = (budgets <= risks.bounds[:, None, None]).all(axis=0)
    highest = np.maximum(within.sum(axis=1, keepdims=True) - 1, 0)
    levels = np.tile(np.arange(budgets.shape[2]), (product.n_states, 1))
    levels[entries] = np.minimum(levels, highest)[entries]
    next_level = np.take_along_axis(permissions.next_level, levels[:, None, :], axis=2)
    return permissions._replace(next_level=next_level)


def _best_budget(risks: RuleRisks, cautious: Cautious) -> JointShield | None:
    """Return the proven shield that leaves the agent most, among as many as can be afforded."""
    product = risks.product
    steps = risks.policies[0].horizon
    n_tried = max(_COMPARING_WORK // (len(product.event) * N_LEVELS * steps), 1)
    tables = islice(joint_budgets(risks, cautious), n_tried)
    shields = filter(None, (proven_jointly(risks, budgets, cautious.choice) for budgets in tables))
    first_two = list(islice(shields, 2))
    if len(first_two) < 2:  # No bound bars the best policy, or comparing would take too long.
        return next(iter(first_two), None)
    # A mask can count on the time limit, which now and then is worth more than levels are.
    mask = _widest_mask(risks, risks.cautious(risks.steps))
    aim = risks.first.paying(aims_of(risks)[0].reward).with_nature(against=True)
    best = None
    most = 0.0
    for shield in filter(None, chain(first_two, shields, [mask])):
        after = shield.permissions.next_level[product.mdp.choice_states(), product.action]
        values = values_at_levels(aim, after, steps)
        worth = aim.mean_at_start(values[:, shield.permissions.first_levels[0]])
        if best is None or worth > most + _CLEARLY_BETTER * abs(most):
            best = shield
            most = worth
    return best


def _risks_of(product: Product, rules: list[Guarded], steps: int | None) -> RuleRisks:
    return RuleRisks(product, [rule for rule in rules if rule.bound < 1], steps)


def _least_promised(risks: RuleRisks, kind: str) -> Floats:
    """Return the risks of the narrowest shield that best fits the bounds."""
    narrowest = _marking(risks, risks.cautious(risks.steps).choice)
    found = [_worst_cases(risks, narrowest, give_up=False)]
    if kind == "budget":
        found.append(risks.cautious(None).at_start)
    return min(found, key=lambda least: np.maximum(least - risks.bounds, 0.0) @ (1 / risks.scales))


def _marking(risks: RuleRisks, choice: Indices) -> Mask:
    marked = np.zeros_like(risks.banned)
    marked[choice] = True
    return marked


def _worst_cases(risks: RuleRisks, allowed: Mask, *, give_up: bool) -> Floats:
    """Return an upper bound on each rule's risk under a mask; with `give_up`, 1 past its bound."""
    found = np.ones(len(risks.rules))
    steps = episode_steps(risks.product, risks.steps)
    for at, rule in enumerate(risks.rules):
        limit = rule.bound if give_up else np.inf
        episodes = worst_episodes(risks.product, allowed, Violations(rule.hits, rule.at_start))
        try:
            worst = probability(episodes, steps, _PRECISION, give_up=limit)
        except LimitError:  # What cannot be proved is not promised.
            worst = Bounds(0.0, 1.0)
        if worst.high > limit:
            break
        found[at] = worst.high
    return found


def _widest_mask(risks: RuleRisks, cautious: Cautious) -> JointShield | None:
    """Return the cautious policy with a route through the task, and then as much more as fits."""

    def fits(mask: Mask) -> bool:
        return bool((_worst_cases(risks, mask, give_up=True) <= risks.bounds).all())

    allowed = _marking(risks, cautious.choice)
    if not fits(allowed):
        return None
    regrets = risks.regrets(cautious.risks)
    aim = aims_of(risks)[0]
    stake = priced_policy(risks, aim, regrets, np.zeros(len(regrets)))[1]
    for price in _ROUTE_PRICES:
        route = _marking(risks, priced_policy(risks, aim, regrets, price * stake / risks.scales)[0])
        if fits(allowed | route):
            allowed |= route
            break
    gaps = np.where(risks.banned, np.inf, (regrets / risks.scales[:, None]).max(axis=0))
    margins = np.unique(gaps)
    kept = -1
    failed = len(margins)
    while failed - kept > 1:  # A wider margin only adds actions, so the worst cases only grow.
        middle = (kept + failed) // 2
        if fits(allowed | (gaps <= margins[middle])):
            kept = middle
        else:
            failed = middle
    if kept >= 0:
        allowed |= gaps <= margins[kept]
    product = risks.product
    next_level = np.where(product.by_action(allowed), 0, FORBIDDEN).astype(np.int8)
    permissions = Permissions(next_level[:, :, None], indices(product.actions_of(cautious.choice)))
    return JointShield(permissions, permissions, _worst_cases(risks, allowed, give_up=True))


def carried_over(permissions: Permissions, later: Product, product: Product) -> Permissions:
    """Return the permissions of the `restarting` product `later` in the states of `product`.

    Until the first violation the two have the same states. After it `later` decides, so a state
    that it lacks is only ever imagined, and nothing is forbidden there.
    """
    configs = []
    for config in product.configs:
        own: tuple[int, ...] = ()
        for memory in later.spec.memories:
            if memory.follows is None:
                own += product.spec.state_of(memory, config)
            else:
                own += memory.implied_by(product.spec.state_of(memory.follows, config))
        configs.append(own)
    at = later.index.find(product.world_state, configs, product.config)
    lacking = at < 0
    offered = product.by_action(np.ones(product.mdp.n_choices, np.bool_))[lacking]
    next_level = permissions.next_level[at]
    next_level[lacking] = np.where(offered[:, :, None], np.arange(next_level.shape[2]), FORBIDDEN)
    fallback = permissions.fallback[at]
    fallback[lacking] = offered.argmax(axis=1)
    carried = permissions._replace(next_level=next_level, fallback=fallback)
    if permissions.budgets is None:
        return carried
    return carried._replace(budgets=np.where(lacking[:, None], 1.0, permissions.budgets[at]))
