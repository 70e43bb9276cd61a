"""Testing a model on the actions that its shield allows, which are all that the promise needs."""

from ruleward._envs.tracker import Tracker
from ruleward._errors import NotExactError, RulewardError
from ruleward._extract.checks.comparison import Comparison, MismatchError
from ruleward._extract.checks.replay import Offered, Replay
from ruleward._extract.checks.snapshot import restoring
from ruleward._extract.gym.adapting import Env
from ruleward._extract.source import KnownWorld

_ROUND = 1000  # In real steps.
_FEWEST_ROUNDS, _MOST_ROUNDS = 4, 300
_TABLE = (
    "its table P disagrees with its real steps, or a label, reward or cost function depends on "
    "more than its arguments: {}. Make the table match step() and action_masks(), with all of the "
    "state in the observation"
)
_FUNCTIONS = (
    "its masks differ from the model's, or a label, reward or cost function depends on more than "
    "its arguments: {}. Put whatever else it reads into the observation"
)


def replay_shielded(env: Env, world: KnownWorld, offered: Offered, tracker: Tracker) -> None:
    """Compare whole episodes of a shielded environment with its model. See `Replay`.

    Each step passes through the shield, so each episode keeps its promise, if the model is right.
    """
    has_table = not (world.built_in or world.is_explored)
    spec = tracker.spec
    comparison = Comparison(world, rewards=bool(spec.world_reward), paying=spec)
    try:
        with restoring(env) as real:
            replay = Replay(real, comparison, offered, tracker)
            replay.wander(_ROUND)
            replay.linger(_ROUND)
            if has_table:
                _wander_on(replay, comparison)
    except NotExactError as error:
        # The shield's own watch sees most differences first.
        difference = error if isinstance(error, MismatchError) else error.__context__
        if not isinstance(difference, MismatchError):
            raise
        raise NotExactError((_TABLE if has_table else _FUNCTIONS).format(difference)) from None
    except RulewardError:
        raise
    except Exception as error:  # Learners step, and meet it if it is real.
        raise NotExactError(f"playing it under its shield raised {error!r}") from error


def _wander_on(replay: Replay, comparison: Comparison) -> None:
    """Play until a whole round tries no new row of the table; then test how often outcomes came."""
    for rounds in range(1, _MOST_ROUNDS):
        tried = len(comparison.counts)
        replay.wander(_ROUND)
        if rounds >= _FEWEST_ROUNDS and len(comparison.counts) == tried:
            break
    comparison.check_frequencies()
