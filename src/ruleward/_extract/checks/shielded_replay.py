"""Testing a model on the actions that its shield allows, which are all that the promise needs."""

from ruleward._errors import NotExactError, RulewardError
from ruleward._extract.checks.comparison import MismatchError
from ruleward._extract.checks.passed import SPOT_CHECK
from ruleward._extract.checks.replay import Offered, Replay, Tracked
from ruleward._extract.gym.adapting import Env
from ruleward._extract.objects.borrowing import restoring
from ruleward._extract.sources.model_source import ModelSource

_STEPS = 1000


def replay_shielded(
    env: Env, source: ModelSource, offered: Offered, tracker: Tracked, *, briefly: bool
) -> None:
    """Compare whole episodes of a shielded environment with its model. See `Replay`.

    Each step passes through the shield, so each episode keeps its promise, if the model is right.
    One that has passed before, and has not changed, need only be compared `briefly`.
    """
    spec = tracker.spec
    comparison = source.comparison(rewards=bool(spec.world_reward), paying=spec)
    try:
        with restoring(env) as real:
            replay = Replay(real, comparison, offered, tracker)
            if briefly:
                replay.wander(SPOT_CHECK)
                return
            replay.wander(_STEPS)
            replay.linger(_STEPS)
            source.test_under_shield(replay, comparison)
    except NotExactError as error:
        # The shield's own watch sees most differences first.
        difference = error if isinstance(error, MismatchError) else error.__context__
        if not isinstance(difference, MismatchError):
            raise
        raise NotExactError(source.blame(difference)) from None
    except RulewardError:
        raise
    except Exception as error:  # Learners step, and meet it if it is real.
        raise NotExactError(f"playing it under its shield raised {error!r}") from error
