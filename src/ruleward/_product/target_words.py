"""The words in which certificates, verdicts and pages speak of each kind of success."""

from typing import NamedTuple


class Words(NamedTuple):
    """Each is a phrase to put in a sentence, unless it is called a sentence.

    Attributes:
        event: What the figure `success` is the probability of. It may have ``{within}`` in it.
        value: What the figure `value` is. It may have ``{gamma}`` in it.
        succeeding: Follows "chance of".
        at_all: Likewise, in a verdict's row for `success`. It may have ``{when}`` in it.
        safely: The same for `safe_success`.
        safely_or_not: The same for `success`, below that row.
        measure: What a policy is compared with the best by.
        outdoing: Follows "no policy".
        runs: What a probability is a share of.
        in_a_run: Follows "never breaks a rule", with its own space.
        unlimited: Follows "breaking a rule" where no number of steps is named, likewise.
        succeeded: The sentence for a run that is known to have succeeded.
        less_risk: The sentence that ends a shield's refusal where no steps are counted.
    """

    event: str
    value: str
    succeeding: str
    at_all: str
    safely: str
    safely_or_not: str
    measure: str
    outdoing: str
    runs: str
    in_a_run: str
    unlimited: str
    succeeded: str
    less_risk: str


OF_COMPLETION = Words(
    event="completing the task {within}",
    value="discounted return at gamma {gamma:g}",
    succeeding="finishing",
    at_all="finishing the task{when}",
    safely="finishing the task safely{when}",
    safely_or_not="finishing it, safely or not",
    measure="reward",
    outdoing="earns more",
    runs="episodes",
    in_a_run=" in an episode",
    unlimited="",
    succeeded="The task is done.",
    less_risk="With a time limit (max_steps), it may be less.",
)

OF_ACCEPTANCE = Words(
    event="acceptance of the infinite run",
    value="the same as success",
    succeeding="keeping to the task",
    at_all="keeping to the task for ever",
    safely="keeping to the task for ever, safely",
    safely_or_not="keeping to it, safely or not",
    measure="chance of keeping to the task",
    outdoing="does better",
    runs="infinite runs",
    in_a_run="",
    unlimited=" at any time",
    succeeded="The run is accepted.",
    less_risk="With a never-ending task, the risk is that of the infinite run, whatever max_steps.",
)
