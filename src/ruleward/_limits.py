"""Sizes past which Ruleward refuses work instead of exhausting time or memory."""

from dataclasses import dataclass

from ruleward._errors import LimitError


@dataclass(slots=True)
class Limits:
    """The adjustable limits. Assign to raise one: ``rw.limits.product_states = 20_000_000``."""

    file_bytes: int = 50_000_000
    formula_length: int = 100_000
    formula_depth: int = 200
    automaton_states: int = 20_000
    diagram_nodes: int = 2_000_000
    counter_range: int = 10_000
    configurations: int = 100_000
    product_states: int = 5_000_000
    elimination_entries: int = 100_000_000
    counterfactual_counters: int = 1_000
    episode_steps: int = 1_000_000

    def error(self, name: str, cause: str, way_out: str = "") -> LimitError:
        """Return the error for passing the limit `name`."""
        raise_it = f"raise rw.limits.{name} (in an experiment file, under [limits])"
        advice = f"{way_out}, or {raise_it}" if way_out else f"To go on, {raise_it}"
        return LimitError(f"{cause}: the limit {name} is {getattr(self, name):,}. {advice}.")


limits = Limits()
