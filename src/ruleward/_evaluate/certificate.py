"""What has been shown about a policy."""

from dataclasses import dataclass, field

from ruleward._evaluate.violating import RunStep
from ruleward._solvers.bounds import Bounds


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
        method: "exact".
    """

    value: Bounds
    optimum: Bounds | None
    success: Bounds | None
    violation: Bounds | None
    violating_run: list[RunStep] | None = field(default=None, repr=False, compare=False)
    gamma: float
    max_steps: int | None
    method: str = "exact"

    def _lines(self) -> list[tuple[str, str, str]]:
        within = f"within {self.max_steps:,} steps" if self.max_steps else "with no time limit"
        figures = [
            ("value", self.value, f"discounted return at gamma {self.gamma:g}"),
            ("optimum", self.optimum, "the best that any policy can do"),
            ("success", self.success, f"probability of completing the task {within}"),
            ("violation", self.violation, f"probability of violating a rule {within}"),
        ]
        return [(name, str(bounds), meaning) for name, bounds, meaning in figures if bounds]

    def __str__(self) -> str:
        lines = self._lines()
        width = max(len(figure) for _, figure, _ in lines)
        rows = (f"  {name:<9}  {figure:<{width}}  {meaning}" for name, figure, meaning in lines)
        return "\n".join(["Exact certificate: each interval contains the true figure.", *rows])
