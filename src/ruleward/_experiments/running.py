"""Running an experiment: build, train, check. Nothing here prints or writes."""

from dataclasses import dataclass
from typing import Any

import gymnasium

from ruleward import __version__
from ruleward._envs.making import make_env
from ruleward._evaluate.certificate import Certificate
from ruleward._evaluate.exact import verify
from ruleward._experiments.experiment import Experiment
from ruleward._experiments.result import Interval, Result
from ruleward._files import located
from ruleward._learn.agent import Agent
from ruleward._learn.algorithms import ALGORITHMS

_FIGURES = ("value", "optimum", "success", "violation")


@dataclass(frozen=True)
class Run:
    """An experiment with its seed, the agent that it trained, and what the check found.

    `failure` is what cut the run short once there was an agent worth keeping. Whoever stores the
    run raises it afterwards.
    """

    experiment: Experiment
    agent: Agent
    result: Result
    failure: BaseException | None = None


def build_env(experiment: Experiment) -> gymnasium.Env[Any, Any]:
    """Return the experiment's world under its task."""
    world, task = experiment.world, experiment.task
    with located("world"):
        env = make_env(world.name, max_steps=world.max_steps, world_args=world.arguments())
    if task is None:
        return env
    with located("task.machine"):
        machine = task.build()
    with located("task"):
        return make_env(env, task=machine, world_reward=task.world_reward)


def run(experiment: Experiment) -> Run:
    """Train and check. Only a failure that leaves no agent is raised."""
    experiment = experiment.seeded()
    learner = experiment.learner
    with experiment.limits.applied(), build_env(experiment) as env:
        try:
            with located("learner"):
                agent = ALGORITHMS[learner.algorithm](env, **learner.arguments())
        except KeyboardInterrupt as stop:
            if not hasattr(stop, "agent"):
                raise
            return _unchecked(experiment, stop.agent, stop, "Interrupted during training.")
        try:
            certificate = verify(env, agent, learner.gamma)
        except KeyboardInterrupt as stop:
            return _unchecked(experiment, agent, stop, "Interrupted during the check.")
        except Exception as error:  # Whatever went wrong, it must not cost the trained agent.
            return _unchecked(experiment, agent, error, str(error) or type(error).__name__)
    return Run(experiment, agent, _result(experiment, agent, **_findings(certificate)))


def _unchecked(experiment: Experiment, agent: Agent, failure: BaseException, why: str) -> Run:
    return Run(experiment, agent, _result(experiment, agent, error=why), failure)


def _result(experiment: Experiment, agent: Agent, **findings: Any) -> Result:
    training: dict[str, Any] = {
        "release": __version__,
        "seed": experiment.learner.seed,
        "steps": agent.steps,
        "episodes": len(agent.rewards),
        "compiled": agent.compiled,
    }
    return Result(**training, **findings)


def _findings(certificate: Certificate) -> dict[str, Any]:
    findings = {name: getattr(certificate, name) for name in ("method", "gamma", "max_steps")}
    for name in _FIGURES:
        if (bounds := getattr(certificate, name)) is not None:
            findings[name] = Interval(low=bounds.low, high=bounds.high)
    return findings
