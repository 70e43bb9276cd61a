"""Where the mean of the tasks' own certificates will not do for the whole."""

import pytest

import ruleward as rw
from ruleward._verify import exact

WORLD = rw.Model.from_outcomes([[[(1.0, 0, 0.0, False)]] * 2], labels={"a": [0]})


def first_action(obs, rng):
    return 0


def test_tasks_that_gain_and_lose_without_bound_have_no_mean():
    gains, loses = (rw.RewardMachine({0: {"a": rw.To(0, pay)}}, 0) for pay in (1, -1))
    env = rw.make_env(WORLD, task={"gains": gains, "loses": loses})
    with pytest.raises(rw.RulewardError, match="undefined"):
        rw.verify(env, first_action, 1)


def test_a_tested_policy_is_judged_on_all_tasks_at_once_if_they_count(monkeypatch):
    # Only then is it compared with real episodes as far as the counters matter to each figure.
    counting = rw.RewardMachine({0: {"a": rw.To(0, 1, add=(1,))}}, 0, counters=(0,))
    env = rw.make_env(WORLD, task={"one": counting, "other": counting}, max_steps=60)
    solved = []
    certify = exact.certify

    def counted(checker, *others):
        solved.append(checker.problem.spec.only_task)
        return certify(checker, *others)

    monkeypatch.setattr(exact, "certify", counted)
    assert float(rw.verify(env, first_action, 0.5).value) == pytest.approx(2, abs=1e-6)
    assert solved == [0, 1, None]
