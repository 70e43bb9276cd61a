"""A product in the explicit DRN format of the model checker Storm, for others to check."""

import decimal
import io
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from ruleward._arrays import Array
from ruleward._envs.bind import bind
from ruleward._envs.binding import Binding
from ruleward._envs.model_names import check_names
from ruleward._errors import InputError
from ruleward._extract.gym.actions import Actions
from ruleward._extract.gym.adapting import World
from ruleward._files import PathLike, write_atomically
from ruleward._product.product import Product
from ruleward._verify.policies import PolicyTable

_VERSION = 1

# All four are written even if none is reached: Storm refuses a label that no state has.
_ENDINGS = (" end", " end success", " end violation", " end success violation")
_EXACT = decimal.Context(prec=decimal.MAX_PREC)


def export_drn(env: World, path: PathLike, policy: Any = None) -> None:
    """Write the product as an MDP, or under `policy` as a Markov chain, for Storm to read.

    Under a shield, only allowed actions are written. The labels are "success", "violation" and
    "end", and the reward model is "reward". The time limit is no part of the model: the comments
    that open the file give the properties to check, with their bounds. Where there are several
    starts, one more state draws among them, which takes a step.

    Args:
        env: An environment with an exact model.
        path: The file to write.
        policy: Any policy that `verify` takes, or None for all the allowed actions.
    """
    binding = bind(env)
    if binding.spec.forever:
        raise InputError(
            "export_drn cannot write a never-ending task: no label of a state tells acceptance. "
            "Without the task, it writes the world under its rules."
        )
    check_names(binding)
    table = None if policy is None else PolicyTable(policy, binding)
    weigh = table or binding.allowed
    product = binding.products.whole("A DRN file")
    weights, text = weigh(product), io.BytesIO()
    text.write(_header(binding, product, weights, table.conditions if table else ()).encode())
    text.writelines(state.encode() for state in _states(product, weights, binding.actions))
    write_atomically(path, text.getvalue())


def _header(binding: Binding, product: Product, weights: Array, conditions: tuple[str, ...]) -> str:
    chain, drawn = weights.dtype != np.bool_, len(product.start) > 1
    most, least = ("", "") if chain else ("max", "min")
    within = "" if binding.time_limit is None else f"<={binding.time_limit + drawn}"
    added = len(_ENDINGS) + drawn
    lines = [
        f"// Exported by Ruleward, format version {_VERSION}",
        f'// success: P{most}=? [F{within} "success"]',
        f'// violation: P{least}=? [F{within} "violation"]',
        f"// value{' times GAMMA' * drawn}: R{most}=? [Cdiscount=GAMMA]",
        *(f"// {sentence}" for sentence in conditions),
        f"@type: {'DTMC' if chain else 'MDP'}",
        "@parameters\n",
        "@reward_models\nreward",
        f"@nr_states\n{product.n_states + added}",
        f"@nr_choices\n{(product.n_states if chain else int(weights.sum())) + added}",
        "@model\n",
    ]
    return "\n".join(lines)


def _states(product: Product, weights: Array, actions: Actions) -> Iterator[str]:
    """Yield the product's states under their own numbers, then the endings, then the draw."""
    n_states, n_starts = product.n_states, len(product.start)
    broken = [bool(product.spec.violated_rules(config)) for config in product.configs]
    for state, choices in enumerate(_choices(product, weights, actions)):
        labels = " init" * (state == 0 and n_starts == 1)
        labels += " violation" * broken[product.config[state]]
        yield f"state {state}{labels}\n{choices}"
    for state, labels in enumerate(_ENDINGS, n_states):
        yield f"state {state}{labels}\n{_choice(0, [state], [1.0], [0.0])}"
    if n_starts > 1:
        draw = _choice(0, list(range(n_starts)), product.start.tolist(), [0.0] * n_starts)
        yield f"state {n_states + len(_ENDINGS)} init\n{draw}"


def _choices(product: Product, weights: Array, actions: Actions) -> Iterator[str]:
    """Yield the text of each state's choices."""
    table, mdp = product.table, product.mdp
    ending = product.n_states + (table.success + 2 * table.violated).ravel()[product.event]
    target = np.where(mdp.successor < 0, ending, mdp.successor)
    share = mdp.probability * weights[mdp.outcome_choices()]
    reward = table.reward.ravel()[product.event]
    taken = actions.batch(product.action)

    def written(action: int, first: int, end: int) -> str:
        span = slice(mdp.first_outcome[first], mdp.first_outcome[end])
        return _choice(action, target[span].tolist(), share[span].tolist(), reward[span].tolist())

    for first, end in pairwise(mdp.first_choice.tolist()):
        if weights.dtype == np.bool_:
            kept = (choice for choice in range(first, end) if weights[choice])
            yield "".join(written(taken[each], each, each + 1) for each in kept)
        else:
            yield written(0, first, end)


def _choice(action: int, targets: list[int], shares: list[float], rewards: list[float]) -> str:
    distinct = sorted(set(targets))
    place = {target: at for at, target in enumerate(distinct)}
    reward, chances = _decimals(tuple(map(place.get, targets)), tuple(shares), tuple(rewards))
    edges = "".join([f"\t\t{distinct[at]} : {chance}\n" for at, chance in chances])
    return f"\taction {action} [{reward}]\n{edges}"


@lru_cache(maxsize=4096)
def _decimals(
    places: tuple[int, ...], shares: tuple[float, ...], rewards: tuple[float, ...]
) -> tuple[str, list[tuple[int, str]]]:
    """Return the expected reward and each place's probability, as decimals that sum to exactly 1.

    The largest share takes what rounding leaves over, so that rare events keep every digit.
    """
    with decimal.localcontext(_EXACT):
        exact = [Decimal(repr(share)) for share in shares]
        exact[shares.index(max(shares))] += 1 - sum(exact)
        expected, merged = Decimal(0), dict.fromkeys(sorted(places), Decimal(0))
        for place, share, reward in zip(places, exact, rewards, strict=True):
            merged[place] += share
            expected += share * Decimal(repr(reward))
        chances = [(place, f"{share.normalize():f}") for place, share in merged.items() if share]
        return f"{expected.normalize():f}", chances
