"""Running an experiment: build, train, check. Nothing here prints or writes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ruleward import __version__
from ruleward._envs.adapting import Env
from ruleward._envs.layout import is_numeric
from ruleward._envs.making import make_env
from ruleward._envs.monitor import SafetyMonitor
from ruleward._envs.shield import Shield
from ruleward._envs.stack import Stack
from ruleward._errors import InputError, NotExactError, RulewardError
from ruleward._evaluate.certificate import FIGURES, POLICY_FIGURES, Certificate
from ruleward._evaluate.exact import verify
from ruleward._evaluate.sampled import SampledCheck, sampled_check
from ruleward._experiments.checkpointing import affordable_checkpoints
from ruleward._experiments.experiment import Experiment
from ruleward._experiments.labelling import labelled
from ruleward._experiments.result import CurvePoint, Interval, Result, SampleResult, ShieldResult
from ruleward._experiments.sections import LearnerSection, SafetySection, TaskSection, WorldSection
from ruleward._files import located
from ruleward._learn.agent import Agent
from ruleward._learn.algorithms import ALGORITHMS
from ruleward._learn.checkpoints import Checkpoint
from ruleward._machines.dfa import DFA
from ruleward._registry import WORLDS


@dataclass(frozen=True)
class Run:
    """An experiment with its seed, the agent that it trained, and what the check found.

    `failure` is what cut the run short once there was an agent worth keeping. Whoever stores the
    run raises it afterwards. `check` is what the result was made from, and is not stored.
    """

    experiment: Experiment
    agent: Agent
    result: Result
    failure: BaseException | None = None
    check: Certificate | SampledCheck | None = None


def build_env(experiment: Experiment) -> Env:
    """Return the experiment's world under its task, its rules and its shield."""
    env = _labelled_world(experiment)
    obs_type = "flat" if is_numeric(env.observation_space) else "dict"
    if experiment.task is not None:
        env = _with_task(env, experiment.task, obs_type)
    return env if experiment.safety is None else _with_safety(env, experiment.safety, obs_type)


def _labelled_world(experiment: Experiment) -> Env:
    env = _bare_world(world := experiment.world)
    if world.labels is not None and not world.renames:
        return labelled(env, world.labels, world.propositions)
    if world.name not in WORLDS and (experiment.task or experiment.safety):
        _check_labels_itself(env)
    with located("world"):
        return make_env(env, propositions=world.propositions)


def _bare_world(world: WorldSection) -> Env:
    with located("world"):
        try:
            return make_env(world.name, max_steps=world.max_steps, world_args=world.arguments())
        except RulewardError:
            raise
        except Exception as error:  # Other people's worlds refuse an argument in any way they like.
            raise InputError(
                f"{world.name!r} cannot be made with {list(world.arguments())}: {error!r}"
            ) from None


def _check_labels_itself(env: Env) -> None:
    env.reset(seed=0)
    if "labels" not in env.step(env.action_space.sample())[4]:
        raise InputError(
            "world.labels: this world has no labels of its own, and tasks and rules need some. "
            'Give lists of observations, like labels = { goal = [15] }, or "module:function".'
        )


def _with_task(env: Env, task: TaskSection, obs_type: str) -> Env:
    with located("task.machine" if task.formula is None else "task.formula"):
        machine = task.build()
    with located("task"):
        return make_env(env, task=machine, obs_type=obs_type, world_reward=task.world_reward)


def _with_safety(env: Env, safety: SafetySection, obs_type: str) -> Env:
    rules = []
    for number, rule in enumerate(safety.rules, 1):
        with located(f"safety.rules[{number}]"):
            rules.append(DFA.violations_of(rule))
    with located("safety"):
        env = SafetyMonitor(
            env, rules, obs_type=obs_type, penalty=safety.penalty, terminate=safety.terminate
        )
        return env if safety.max_risk is None else Shield(env, safety.max_risk)


def run(experiment: Experiment, *, curve: bool = False) -> Run:
    """Train and check. Only a failure that leaves no agent is raised.

    If the world has a model and the experiment no checkpoints, a few are taken for its page; with
    `curve`, evenly spaced ones that can be compared between runs.
    """
    experiment = experiment.seeded()
    with experiment.limits.applied(), build_env(experiment) as env:
        if curve and _why_no_model(env) is None:
            with located("learner"):
                experiment = experiment.with_checkpoints()
        learner = experiment.learner
        try:
            with located("learner"):
                arguments = learner.arguments()
                if "checkpoints" not in arguments:
                    arguments["checkpoints"] = affordable_checkpoints(env, arguments.get("steps"))
                agent = ALGORITHMS[learner.algorithm](env, **arguments)
        except KeyboardInterrupt as stop:
            if not hasattr(stop, "agent"):
                raise
            return _unchecked(experiment, stop.agent, stop, "Interrupted during training.")
        try:
            check, findings = _findings(env, agent, learner)
        except KeyboardInterrupt as stop:
            return _unchecked(experiment, agent, stop, "Interrupted during the check.")
        except Exception as error:  # Whatever went wrong, it must not cost the trained agent.
            return _unchecked(experiment, agent, error, str(error) or type(error).__name__)
    return Run(experiment, agent, _result(experiment, agent, **findings), check=check)


def _unchecked(experiment: Experiment, agent: Agent, failure: BaseException, why: str) -> Run:
    return Run(experiment, agent, _result(experiment, agent, error=why), failure)


def _result(experiment: Experiment, agent: Agent, **findings: Any) -> Result:
    training: dict[str, Any] = {
        "release": __version__,
        "seed": experiment.learner.seed,
        "steps": agent.steps,
        "episodes": len(agent.rewards),
        "compiled": agent.compiled,
        "curve": [_point(checkpoint) for checkpoint in agent.curve] or None,
    }
    return Result(**training, **findings)


def _point(checkpoint: Checkpoint) -> CurvePoint:
    figures = _intervals(checkpoint, POLICY_FIGURES)
    return CurvePoint(steps=checkpoint.steps, violations=checkpoint.violations, **figures)


def _findings(env: Env, agent: Agent, learner: LearnerSection) -> tuple[Any, dict[str, Any]]:
    check: Any
    findings: dict[str, Any] = {}
    if (reason := _why_no_model(env)) is None:
        check = verify(env, agent, learner.gamma)
    else:
        check = sampled_check(env, agent, learner.gamma, seed=learner.seed)
        findings["sample"] = SampleResult(
            episodes=check.episodes, confidence=check.confidence, reason=reason
        )
    if isinstance(env, Shield):
        findings["shield"] = ShieldResult(**_intervals(env, ShieldResult.model_fields))
    findings |= {name: getattr(check, name) for name in ("method", "gamma", "max_steps")}
    return check, findings | _intervals(check, FIGURES)


def _why_no_model(env: Env) -> str | None:
    try:
        Stack(env).world()
    except NotExactError as error:
        return str(error)
    return None


def _intervals(source: object, names: Iterable[str]) -> dict[str, Interval]:
    found = {name: getattr(source, name) for name in names}
    return {name: Interval(low=b.low, high=b.high) for name, b in found.items() if b is not None}
