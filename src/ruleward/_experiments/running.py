"""Running an experiment: build, train, check. Nothing here prints or writes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ruleward import __version__
from ruleward._envs.adapting import Env
from ruleward._envs.making import make_env
from ruleward._envs.monitor import SafetyMonitor
from ruleward._envs.shield import Shield
from ruleward._evaluate.certificate import Certificate
from ruleward._evaluate.exact import verify
from ruleward._experiments.experiment import Experiment
from ruleward._experiments.result import Interval, Result, ShieldResult
from ruleward._experiments.sections import SafetySection, TaskSection
from ruleward._files import located
from ruleward._learn.agent import Agent
from ruleward._learn.algorithms import ALGORITHMS
from ruleward._machines.dfa import DFA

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


def build_env(experiment: Experiment) -> Env:
    """Return the experiment's world under its task, its rules and its shield."""
    world = experiment.world
    with located("world"):
        env = make_env(
            world.name,
            max_steps=world.max_steps,
            world_args=world.arguments(),
            propositions=world.propositions,
        )
    if experiment.task is not None:
        env = _with_task(env, experiment.task)
    return env if experiment.safety is None else _with_safety(env, experiment.safety)


def _with_task(env: Env, task: TaskSection) -> Env:
    with located("task.machine" if task.formula is None else "task.formula"):
        machine = task.build()
    with located("task"):
        return make_env(env, task=machine, world_reward=task.world_reward)


def _with_safety(env: Env, safety: SafetySection) -> Env:
    rules = []
    for number, rule in enumerate(safety.rules, 1):
        with located(f"safety.rules[{number}]"):
            rules.append(DFA.violations_of(rule))
    with located("safety"):
        env = SafetyMonitor(env, rules, penalty=safety.penalty, terminate=safety.terminate)
        return env if safety.max_risk is None else Shield(env, safety.max_risk)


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
            findings = _findings(verify(env, agent, learner.gamma), env)
        except KeyboardInterrupt as stop:
            return _unchecked(experiment, agent, stop, "Interrupted during the check.")
        except Exception as error:  # Whatever went wrong, it must not cost the trained agent.
            return _unchecked(experiment, agent, error, str(error) or type(error).__name__)
    return Run(experiment, agent, _result(experiment, agent, **findings))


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


def _findings(certificate: Certificate, env: Env) -> dict[str, Any]:
    findings = {name: getattr(certificate, name) for name in ("method", "gamma", "max_steps")}
    if isinstance(env, Shield):
        findings["shield"] = ShieldResult(**_intervals(env, ShieldResult.model_fields))
    return findings | _intervals(certificate, _FIGURES)


def _intervals(source: object, names: Iterable[str]) -> dict[str, Interval]:
    found = {name: getattr(source, name) for name in names}
    return {name: Interval(low=b.low, high=b.high) for name, b in found.items() if b is not None}
