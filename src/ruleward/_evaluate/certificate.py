"""What has been shown about a policy."""

from dataclasses import dataclass, field
from typing import Any

from ruleward._evaluate.violating import RunStep
from ruleward._solvers.bounds import Bounds

FIGURES = ("value", "optimum", "success", "violation")
POLICY_FIGURES = ("value", "success", "violation")
"""Those that change as a policy is learnt."""


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """Bounds on how good and how safe a policy is.

    Attributes:
        value: The policy's discounted return, with no time limit.
        optimum: The best discounted return of any policy.
        success: The probability of completing the task in one episode; None without a task.
        violation: The probability of violating a rule in one episode; None without a rule.
        violating_run: The most likely run that violates a rule, as its steps up to the violation
            (none, if that is at reset); None if there is no such run.
        gamma: The discount.
        max_steps: The length of an episode, or None if there is no limit.
        shielded: Whether there is a shield, so that `optimum` is the best among allowed actions.
        method: "exact".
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

    def __str__(self) -> str:
        return tabulated("Exact certificate: each interval contains the true figure.", self)

    def _repr_html_(self) -> str:
        from ruleward._report.notebook import table_of

        return table_of(self)


def figures_of(check: Any) -> list[tuple[str, str, str]]:
    """Return the name, the text and the meaning of each figure of a certificate or a sample."""
    within = f"within {check.max_steps:,} steps" if check.max_steps else "with no time limit"
    shielded = "shielded " if getattr(check, "shielded", False) else ""
    meanings = {
        "value": f"discounted return at gamma {check.gamma:g}",
        "optimum": f"the best that any {shielded}policy can do",
        "success": f"probability of completing the task {within}",
        "violation": f"probability of violating a rule {within}",
    }
    found = ((name, getattr(check, name), meaning) for name, meaning in meanings.items())
    return [(name, str(figure), meaning) for name, figure, meaning in found if figure is not None]


def tabulated(heading: str, check: Any) -> str:
    """Write those figures in columns."""
    lines = figures_of(check)
    width = max(len(figure) for _, figure, _ in lines)
    rows = (f"  {name:<9}  {figure:<{width}}  {meaning}" for name, figure, meaning in lines)
    return "\n".join([heading, *rows])
