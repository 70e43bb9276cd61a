"""What has been shown about a policy."""

from dataclasses import dataclass, field
from html import escape
from typing import Any

from ruleward._solvers.bounds import Bounds
from ruleward._text import printable
from ruleward._verify.violating_run import RunStep

FIGURES = ("value", "optimum", "success", "violation")
POLICY_FIGURES = ("value", "success", "violation")
"""Those that change as a policy is learnt."""
ASSUMED = "Tested and not proved:"
ALL_SEEING = " if it sees the whole state"
"""Qualifies the best policy, where states share observations."""


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """Bounds on how good and how safe a policy is.

    Attributes:
        value: The policy's discounted return, with no time limit unless there is a clock.
        optimum: The best discounted return of any policy.
        success: The probability of completing the task in one episode; None without a task.
            It counts runs that broke a rule on the way.
        safe_success: The probability of completing it with no rule violated, up to and including
            that step; None without a task.
        violation: The probability of violating a rule in one episode; None without a rule.
        by_rule: The same for each rule by itself, under the rule's text.
        cost: The expected total cost of one episode, undiscounted; None without a cost, and with
            ``cost="info"``, which no table holds.
        violating_run: The most likely run that violates a rule, as its steps up to the violation
            (none, if that is at reset); None if there is no such run.
        gamma: The discount.
        max_steps: The length of an episode, or None if there is no limit.
        shielded: Whether there is a shield, so that `optimum` is the best among allowed actions.
        method: "exact".
        assumes: A sentence for each thing that was tested and not proved. It is empty for a
            built-in world with one of our own agents.
        partially_observed: Whether states share observations. Then `optimum` is that of an agent
            that sees the whole state, and may be out of reach.
        forever: Whether the task never ends. Then every figure is about the infinite run, `success`
            and `value` are the probability of acceptance, and `optimum` is the largest.
        steered: Whether the policy also steers that task's automaton. If it steers badly, the
            formula may hold more often than `success` says.
        by_task: With several tasks, a certificate for each under its name. The figures here are
            then their means, as each episode draws a task uniformly.
        conditions: A sentence for each way in which the figures are narrower than they look: for
            one layout, for a network's deterministic actions, or for episodes that were cut short.
    """

    value: Bounds
    optimum: Bounds | None
    success: Bounds | None
    violation: Bounds | None
    violating_run: list[RunStep] | None = field(default=None, repr=False, compare=False)
    gamma: float
    max_steps: int | None
    shielded: bool = False
    method: str = "exact"
    assumes: tuple[str, ...] = field(default=(), compare=False)
    safe_success: Bounds | None = None
    by_rule: dict[str, Bounds] = field(default=None, hash=False)  # type: ignore[arg-type]
    cost: Bounds | None = None
    partially_observed: bool = False
    forever: bool = field(default=False, repr=False)
    steered: bool = field(default=False, repr=False)
    by_task: dict[str, "Certificate"] = field(default=None, repr=False, hash=False)  # type: ignore[arg-type]
    conditions: tuple[str, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        # A default factory would leave the signature without a default that can be written down.
        object.__setattr__(self, "by_rule", self.by_rule or {})
        object.__setattr__(self, "by_task", self.by_task or {})

    def __str__(self) -> str:
        return tabulated("Exact certificate: each interval contains the true figure.", self)

    def _repr_html_(self) -> str:
        return table_of(self)


def figures_of(check: Any) -> list[tuple[str, str, str]]:
    """Return the name, the text and the meaning of each figure of a certificate or a sample."""
    within = f"within {check.max_steps:,} steps" if check.max_steps else "with no time limit"
    if getattr(check, "cut_short", 0):
        within = "before the episode ends or is cut short"
    shielded = "shielded " if getattr(check, "shielded", False) else ""
    seeing = ALL_SEEING * getattr(check, "partially_observed", False)
    by_rule = getattr(check, "by_rule", {})
    done, value = f"completing the task {within}", f"discounted return at gamma {check.gamma:g}"
    if getattr(check, "forever", False):
        done, value = "acceptance of the infinite run", "the same as success"
    steered = "; if it steers badly, the formula may hold more often" * getattr(
        check, "steered", False
    )
    rows = [
        (
            "safe_success",
            check.violation and getattr(check, "safe_success", None),
            f"probability of {done} and violating no rule",
        ),
        ("value", check.value, value),
        ("optimum", check.optimum, f"the best that any {shielded}policy can do{seeing}"),
        ("success", check.success, f"probability of {done}{steered}"),
        ("violation", check.violation, f"probability of violating a rule {within}"),
        *(("", by_rule[rule], f"  {printable(rule)}") for rule in by_rule if len(by_rule) > 1),
        ("cost", getattr(check, "cost", None), f"expected total cost {within}"),
    ]
    for name, own in getattr(check, "by_task", {}).items():
        risk = f", violation {own.violation}" if own.violation else ""
        rest = f"value {own.value} of {own.optimum}{risk}"
        kind = "safe success" if own.violation else "success"
        rows.append(("task", own.safe_success, f"{kind} on {printable(name)}; {rest}"))
    return [(name, str(figure), meaning) for name, figure, meaning in rows if figure is not None]


def tabulated(heading: str, check: Any) -> str:
    """Write those figures in columns."""
    lines = figures_of(check)
    width = max(len(figure) for _, figure, _ in lines)
    indent = max(len("violation"), *(len(name) for name, _, _ in lines))
    rows = (f"  {name:<{indent}}  {figure:<{width}}  {meaning}" for name, figure, meaning in lines)
    assumed = [f"  {sentence}" for sentence in getattr(check, "assumes", ())]
    return "\n".join([heading, *check.conditions, *rows, *[ASSUMED] * bool(assumed), *assumed])


def table_of(check: Any) -> str:
    """Return the same in HTML, for Jupyter."""
    cell = '<td style="text-align: left">{}</td>'
    rows = ("".join(cell.format(escape(text)) for text in row) for row in figures_of(check))
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    conditions = "".join(f"<p>{escape(each)}</p>" for each in check.conditions)
    html = f"<p><b>{escape(str(check).splitlines()[0])}</b></p>{conditions}<table>{body}</table>"
    assumed = "".join(f"<li>{escape(each)}</li>" for each in getattr(check, "assumes", ()))
    return f"{html}<p>{ASSUMED}</p><ul>{assumed}</ul>" if assumed else html
