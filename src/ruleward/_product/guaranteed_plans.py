"""A random plan that keeps a bound in every world of a set.

The search for it gives two policies, and a coin to be tossed at the start. A plan has no memory of
a coin, and the policy that stands in for it is only its equal in the world that is stepped. So that
policy is judged afresh, and the coin is bent until it keeps the bound.
"""

from ruleward._arrays import Floats
from ruleward._product.constrained import ConstrainedMDP
from ruleward._product.queries import TOLERANCE, Query
from ruleward._product.targets import Total, Violation
from ruleward._solvers.bounds import Bounds
from ruleward._solvers.tradeoff import Mixture

_HALVINGS = 24


def guaranteed_plan(
    mdp: ConstrainedMDP, mixture: Mixture, gamma: float, against: str, bound: float
) -> tuple[float, Floats]:
    """Return what a plan like `mixture` is sure to earn, and its probabilities, (states, actions).

    States must show the time, and the mixture's safer policy must keep the bound.
    """
    product = mdp.product
    assert product.spec.clock is not None
    steps = product.spec.clock.limit
    spending = Query(Violation() if against == "risk" else Total("cost"), steps, end="high")
    earning = Query(Total("reward", gamma), steps, end="low")

    def figure(query: Query, share: float) -> Bounds:
        chances = mdp.probabilities(mixture._replace(share=share))
        return query.solve(product, product.by_choice(chances), query.precision(TOLERANCE)).bounds

    within = 0.0
    if mixture.share:
        too_bold = 1.0
        for _ in range(_HALVINGS):
            middle = (within + too_bold) / 2
            if figure(spending, middle).high <= bound:
                within = middle
            else:
                too_bold = middle
    low, share = max((figure(earning, share).low, share) for share in {0.0, within})
    return low, mdp.probabilities(mixture._replace(share=share))
