"""A result in plain words. Figures are rounded against the policy, so no claim overstates."""

import math
from typing import Any, NamedTuple

from ruleward._experiments.cli import claims
from ruleward._experiments.result import Interval, Result, SampleResult, ShieldResult, TaskResult
from ruleward._product.shields.lost_success import BARRED
from ruleward._text import printable
from ruleward._verify.certificate import ASSUMED

_NEAR = 0.01  # As a share of the optimum, since rewards come on any scale.
_SMALLEST_GAP = 1e-6  # Anything finer would only show rounding noise.
# Under this share of the best chance of finishing, a shield stands in the task's way.
_CUT = 0.95
_BY_TASK = "Those are means over the tasks. Each by itself, with no time limit on the reward:"
_PARTIALLY_OBSERVED = (
    "Some states look alike to the agent. Each best figure is that of an agent that sees the whole "
    "state, and may be out of reach."
)
_STEERED = "The policy steers the automaton. If it steers badly, the formula may hold more often."
_UNSAMPLED = "No sample can show that a never-ending task holds. The reward counts accepting steps."


class Wording(NamedTuple):
    """What is said of a result.

    Attributes:
        training: How long it took, and with what seed.
        headline: Sentences on safety, and whether each is bad news.
        cautions: What the figures hold for, and the run's warnings.
        blocks: Rows of a title and a figure, under their headings. The policy's come first.
        by_task: Such rows for each of several tasks.
        caveats: What limits the figures' meaning.
        assumes: What was tested and not proved.
        conclusion: What follows the words "The learnt policy".
    """

    training: str
    headline: list[tuple[str, bool]]
    cautions: list[str]
    blocks: dict[str, list[tuple[str, str]]]
    by_task: dict[str, list[tuple[str, str]]]
    caveats: list[str]
    assumes: list[str]
    conclusion: str


def wording(result: Result) -> Wording:
    """Return what the terminal and the report page both say of a result."""
    trained = f"Trained for {result.steps:,} steps ({result.episodes:,} episodes)"
    training = f"{trained} with seed {result.seed}."
    if result.chosen:
        training += f" Chosen for it: {_settings(result.chosen)}."
    unlimited = " at any time" if result.forever else ""
    when = unlimited if result.max_steps is None else f" within {result.max_steps:,} steps"
    if result.sample and result.sample.cut_short:
        when = " before the episode ends or is cut short"
    if result.sample:
        title = f"The learnt policy, sampled over {result.sample.episodes:,} episodes, not proven:"
        blocks = {title: _sampled_rows(result, when)}
    else:
        blocks = {"The learnt policy, checked exactly:": _rows(result, when)}
    by_task = {printable(name): _task_rows(own) for name, own in (result.by_task or {}).items()}
    if result.shield:
        title = "The shield, for any policy from the first step of training:"
        blocks[title] = _shield_rows(result.shield, when, forever=bool(result.forever))
    caveats = _caveats(result.sample) if result.sample else []
    if result.forever and result.sample:
        caveats.append(_UNSAMPLED)
    if result.steered:
        caveats.append(_STEERED)
    if result.partially_observed:
        caveats.append(_PARTIALLY_OBSERVED)
    assumes = result.assumes or []
    cautions = [printable(each, None) for each in result.cautions]
    return Wording(
        training,
        _headline(result),
        cautions,
        blocks,
        by_task,
        caveats,
        assumes,
        _conclusion(result),
    )


def verdict(result: Result) -> str:
    """Return the lines that ``ruleward run`` prints."""
    training, headline, cautions, headed, by_task, caveats, assumes, conclusion = wording(result)
    if result.method is None:
        return f"{training}\nThe policy has not been checked.\n"
    blocks = list(headed.items())
    if by_task:
        own = [(f"{name}: {title}", x) for name, rows in by_task.items() for title, x in rows]
        blocks.insert(1, (_BY_TASK, own))
    lines, width = [training], max(len(title) for _, rows in blocks for title, _ in rows)
    if headline:
        lines.append(" ".join(sentence for sentence, _ in headline))
    lines += cautions
    for heading, rows in blocks:
        lines += [heading, "", *(f"  {title:<{width}}   {figure}" for title, figure in rows), ""]
    lines += caveats
    if assumes:
        lines += [ASSUMED, *(f"  {sentence}" for sentence in assumes)]
    if conclusion:
        subject = "The learnt policy" if result.shield or caveats or assumes else "It"
        lines.append(f"{subject} {conclusion}")
    return "\n".join(lines).rstrip() + "\n"


def _headline(result: Result) -> list[tuple[str, bool]]:
    """Return safe success, then risk and cost against their bound, as far as they are counted."""
    said = []
    at_least, at_most = (
        (claims.estimate, claims.estimate) if result.sample else (claims.at_least, claims.harm)
    )
    if result.violation and result.safe_success:
        mean = " on average" if result.by_task else ""
        said.append((f"Safe success {at_least(result.safe_success, '%')}{mean}.", False))
    for title, name, unit, bound in (
        ("Risk", "violation", "%", result.max_risk),
        ("Expected cost", "cost", "", result.max_cost),
    ):
        if not (figure := result.worst(name)):
            continue
        text = f"{title} {at_most(figure, unit)}" + " on the worst task" * bool(result.by_task)
        if bound is None:
            said.append((f"{text}.", False))
            continue
        side = "above" if figure.low > bound else "against"
        if not result.over_bound and not result.sample:  # An estimate proves nothing.
            side = "within"
        said.append(
            (f"{text}, {side} the bound of {claims.exactly(bound, unit)}.", side == "above")
        )
    if _shield_leaves_under(BARRED, result):
        said.append(("The shield bars the task.", True))
    return said


def _settings(settings: dict[str, Any]) -> str:
    """Return the algorithm's name, and then its arguments."""
    shown = []
    for name, value in settings.items():
        if isinstance(value, dict):
            shown.append(f"{name} {value['start']:g} falling to {value['end']:g}")
        elif isinstance(value, bool):
            shown += [name] * value
        else:
            shown.append(value if isinstance(value, str) else f"{name} {value:g}")
    return ", ".join(shown)


def _task_rows(own: TaskResult) -> list[tuple[str, str]]:
    safely = " safely" if own.violation else ""
    rows = [
        (f"chance of finishing{safely}", claims.at_least(own.safe_success, "%")),
        ("chance of breaking a rule", own.violation and claims.harm(own.violation, "%")),
        ("expected total cost", own.cost and claims.at_most(own.cost)),
        ("reward", f"{claims.at_least(own.value)}; the best is {claims.at_most(own.optimum)}"),
    ]
    return [(title, figure) for title, figure in rows if figure]


def _outcomes(result: Result, when: str) -> list[tuple[str, Interval, str, bool]]:
    """Return each chance and the cost: its title, bounds and unit, and whether more is better."""
    by_rule = result.by_rule or {}
    safe_success = result.violation and result.safe_success
    finishing = "it, safely or not" if safe_success else f"the task{when}"
    safely, anyhow = f"finishing the task safely{when}", f"finishing {finishing}"
    if result.forever:
        safely = "keeping to the task for ever, safely"
        anyhow = "keeping to it, safely or not" if safe_success else "keeping to the task for ever"
    rows = [
        (f"Chance of {safely}", safe_success, "%", True),
        (f"Chance of {anyhow}", result.success, "%", True),
        (f"Chance of breaking a rule{when}", result.violation, "%", False),
        *(
            (f'Chance of breaking "{printable(rule)}"', bounds, "%", False)
            for rule, bounds in by_rule.items()
            if len(by_rule) > 1
        ),
        (f"Expected total cost{when}", result.cost, "", False),
    ]
    return [(title, bounds, unit, good) for title, bounds, unit, good in rows if bounds]


def _rows(result: Result, when: str) -> list[tuple[str, str]]:
    rows = [
        (title, (claims.at_least if good else claims.harm)(bounds, unit))
        for title, bounds, unit, good in _outcomes(result, when)
    ]
    value, best = _compared(result)
    if result.forever:  # Its value is a chance, and has its row already.
        rival = "shielded policy" if result.shield else "policy"
        title = f"The best chance of any {rival}"
        if result.best_within_risk:
            title = f"The best safe chance of any policy within {_bound(result)}"
        return [*rows, (title, claims.at_most(best, "%"))] if best else rows
    if value:
        span = when + " before the penalty" * _is_penalised(result)
        span = span if result.best_within_risk else ""
        rows.append(
            (f"Expected total reward{span}, discounted by {result.gamma}", claims.at_least(value))
        )
    if best and result.best_within_risk:
        rows.append((f"The best of any policy within {_bound(result)}", claims.at_most(best)))
    elif best:
        rival = "shielded policy" if result.shield else "policy"
        rows.append((f"The best that any {rival} can earn", claims.at_most(best)))
    return rows


def _compared(result: Result) -> tuple[Interval | None, Interval | None]:
    """Return the policy's return and the best, both for one episode or both with no time limit."""
    if result.best_within_risk:
        own = result.safe_success if result.forever else result.unpenalised_value
        return own, result.best_within_risk
    return result.value, result.optimum


def _is_penalised(result: Result) -> bool:
    return result.episode_value != result.unpenalised_value


def _bound(result: Result) -> str:
    if result.max_risk is None:
        return f"the cost bound of {claims.exactly(result.max_cost or 0.0, '')}"
    return f"the risk bound of {claims.exactly(result.max_risk, '%')}"


def _sampled_rows(result: Result, when: str) -> list[tuple[str, str]]:
    rows = [
        (title, claims.estimate(bounds, unit)) for title, bounds, unit, _ in _outcomes(result, when)
    ]
    if result.value:
        title = f"Mean total reward{when}, discounted by {result.gamma}"
        rows.append((title, claims.estimate(result.value, "")))
    return rows


def _caveats(sample: SampleResult) -> list[str]:
    level = f"{sample.confidence * 100:g}%"
    return [
        f"These are {level} confidence intervals: a true figure may lie outside.",
        f"No exact check is possible: {sample.reason}.",
    ]


def _shield_rows(shield: ShieldResult, when: str, *, forever: bool) -> list[tuple[str, str]]:
    rows = [(f"Chance of breaking a rule{when}", claims.at_most(shield.risk, "%"))]
    chance = f"Best chance of {'keeping to the task' if forever else 'finishing'}"
    if (best := shield.safe_success_within_risk) and (kept := shield.safe_success_after):
        rows.append((f"{chance} safely with the shield", claims.at_least(kept, "%")))
        rows.append(("Best without it, within the same bound", claims.at_most(best, "%")))
    elif (before := shield.success_before) and (after := shield.success_after):
        rows.append((f"{chance} with the shield", claims.at_least(after, "%")))
        rows.append((f"{chance} without it", claims.at_most(before, "%")))
    return rows


def _conclusion(result: Result) -> str:
    """Return what follows "The learnt policy". It never gives a return without the risk."""
    value, best = _compared(result)
    if not value or not best:
        return ""
    exposure = _exposure(result)
    if result.bounded and result.over_bound:
        figure, bound = result.bounded
        verb = "does not" if figure.low > bound else "is not proven to"
        return f"{verb} keep within {_bound(result)}: it {exposure}."
    if result.shield and _shield_leaves_under(BARRED, result):
        return (
            f"{exposure}. The {result.shield.kind} shield bars the task, so no training can "
            f"help: {_way_out(result)}."
        )
    unbounded = bool(result.violation and result.violation.high > 0 and result.max_risk is None)
    standing = _standing(result, value, best, "the highest" if unbounded else "optimal")
    advice = [] if _is_near(value, best) else [_advice(result)]
    if result.shield and _shield_leaves_under(_CUT, result):
        advice = [f"The {result.shield.kind} shield stands in the task's way: {_way_out(result)}."]
        if result.value and result.optimum and not _is_near(result.value, result.optimum):
            advice.append(f"The learner falls short too. {_training_advice(result)}")
    if unbounded and not result.bounded:
        advice.insert(0, "Nothing bounds that risk: set max_risk.")
    if exposure:
        measure = "chance of keeping to the task" if result.forever else "reward"
        standing = f"{exposure}, and its {measure} {standing}"
    return " ".join([f"{standing}.", *advice])


def _shield_leaves_under(share: float, result: Result) -> bool:
    """Return whether a shield leaves less than this share of the best chance of finishing.

    That is the chance with no bound at all, or else of finishing safely within the same bound.
    """
    if not (shield := result.shield):
        return False
    pairs = (
        (shield.success_after, shield.success_before),
        (shield.safe_success_after, shield.safe_success_within_risk),
    )
    return any(left and whole and left.high < share * whole.low for left, whole in pairs)


def _way_out(result: Result) -> str:
    """Return the settings that would let a shield allow more."""
    assert result.shield is not None
    shield, settings = result.shield, []
    kept, best = shield.safe_success_after, shield.safe_success_within_risk
    # If no policy within the bound finishes more often, then neither can one under another shield.
    if not (_shield_leaves_under(_CUT, result) and kept and best and _is_near(kept, best)):
        settings += ['shield = "budget"'] * (shield.kind == "mask")
        if result.max_steps is not None and not result.forever and not shield.clock:
            settings.append("clock = true")
    return f"try {' and '.join(settings)}, or raise max_risk" if settings else "raise max_risk"


def _exposure(result: Result) -> str:
    """Return the policy's risk and cost as a predicate, or nothing if neither is counted."""
    parts, violation, cost = [], result.worst("violation"), result.worst("cost")
    where = " on its worst task" if result.by_task else ""
    if violation and violation.high == 0:
        parts.append("never breaks a rule" + " in an episode" * (not result.forever))
    elif violation:
        runs = "infinite runs" if result.forever else "episodes"
        parts.append(f"breaks a rule in {claims.harm(violation, '%')} of {runs}{where}")
    if cost:
        parts.append(f"costs {claims.at_most(cost)} an episode on average{where}")
    return " and ".join(parts)


def _gap(value: Interval, best: Interval) -> float:
    return max(best.high - value.low, _SMALLEST_GAP)


def _is_near(value: Interval, best: Interval) -> bool:
    return value.high >= best.low or _gap(value, best) < _NEAR * abs(best.high)


def _standing(result: Result, value: Interval, best: Interval, top: str) -> str:
    """Compare a policy's figure with the best. `top` is the word for one that attains it."""
    among = " under the shield" if result.shield else ""
    if result.best_within_risk:
        among = f" for {_bound(result)}"
    if value.low >= best.high:
        return f"is {top}: no policy {'does better' if result.forever else 'earns more'}{among}"
    gap = _gap(value, best)
    shown = claims.gap(gap, "%" if result.forever else "")
    if value.high >= best.low:
        return f"is {top}{among}, to within {shown}"
    if _is_near(value, best):
        return f"is nearly {top}: within {shown} of the best{among}"
    by = "without limit" if math.isinf(gap) else f"by up to {shown}"
    return f"falls short of the best{among} {by}"


def _advice(result: Result) -> str:
    """Return what to try, which depends on whether learner, penalty or shield falls short."""
    value, allowed, best = result.value, result.optimum, result.best_within_risk
    if value and allowed and _is_penalised(result):
        if _is_near(value, allowed):
            return "It is about the best under this penalty: try a smaller one."
    elif value and allowed and result.shield:
        way_out = f": {_way_out(result)}."
        if _is_near(value, allowed):
            return f"It is about the best that this shield allows{way_out}"
        if best and best.low - allowed.high > _gap(value, allowed):
            return f"The shield seems to cost more of that than the learner does{way_out}"
    return _training_advice(result)


def _training_advice(result: Result) -> str:
    if result.partially_observed:
        return "Try more steps, or show the agent more of the state."
    if result.forever:
        return "Try more steps, or a gamma nearer 1: discounting can hide a rare recurring risk."
    if result.deep:
        return "Try more steps, or other settings of the learner."
    return "Try more steps." if result.chosen else "Try more steps, or a higher initial_q."
