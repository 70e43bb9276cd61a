"""``[tasks.NAME]`` and ``algorithm = "auto"``. The oracle is the same run made in Python."""

import json

import pytest

import ruleward as rw
from ruleward._experiments.cli.verdict import verdict
from ruleward._experiments.experiment import load
from ruleward._experiments.result import Result
from ruleward._experiments.running import run
from ruleward._report.frontiers import points_of

HEAD = """
[world]
map = ["aSLb"]
max_steps = 10
[learner]
algorithm = "auto"
steps = 500
seed = 0
"""
TASKS = '[tasks.Near]\nformula = "F a"\n[tasks.far]\nmachine = "far.toml"\n'


@pytest.fixture
def written(tmp_path):
    rw.RewardMachine({0: {"b": rw.To(rw.DONE, 1)}}).save(tmp_path / "far.toml")

    def write(text):
        (path := tmp_path / "study.toml").write_text(text)
        return path

    return write


def test_each_task_is_reported_and_the_run_repeats(written):
    done = run(load(written(HEAD + TASKS)))
    result = done.result
    values = {name: float(each.value) for name, each in result.by_task.items()}
    assert values == pytest.approx({"Near": 1, "far": 0.99}, abs=1e-5)
    assert result.chosen == {"algorithm": "model_based", "gamma": 0.99}
    assert "Chosen for it: model_based, gamma 0.99." in verdict(result)
    assert "far: chance of finishing" in verdict(result)
    assert Result.read(json.loads(result.to_json())) == result
    assert run(load(written(done.experiment.to_toml()))).result == result


def test_a_bound_that_only_the_mean_keeps_is_broken(written):
    safety = '[safety]\nrules = "G !L"\nmax_risk = 0.6\nshield = "none"\n'
    done = run(load(written(HEAD + TASKS + safety)))
    assert float(done.result.violation) == pytest.approx(0.5)
    assert done.result.over_bound
    assert "does not keep within the risk bound of 60%" in verdict(done.result)
    assert "Risk 100% on the worst task, above the bound of 60%." in verdict(done.result)
    # On the frontier too, where the mean would lie above the best of any policy.
    frontier = rw.frontier(done.binding.env, 0.99)
    [[(risk, earned)]] = points_of(frontier, done.agent).values()
    assert (risk, earned) == pytest.approx((1, 0.995))


def test_what_was_chosen_can_be_written_back_into_the_file(written):
    world = "[world]\nid = 'bridge'\nmax_steps = 20\n[task]\nformula = 'F goal'\n"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ruleward._learn.choosing._MOST_PLANNED", 0)
        done = run(load(written(f"{world}[learner]\nalgorithm = 'auto'\nsteps = 3000\nseed = 0")))
    assert "q_learning, gamma 0.99, alpha 0.5 falling to 0.02" in verdict(done.result)
    section = type(done.experiment.learner).read(done.result.chosen | {"steps": 3000, "seed": 0})
    again = run(done.experiment.model_copy(update={"learner": section}))
    assert (again.agent.q_table == done.agent.q_table).all()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ('[task]\nformula = "F a"\n' + TASKS, "not both"),
        ("[tasks]", "table of its own"),
        ('[tasks]\nx = "F a"', "tasks.x: expected a table"),
        ('[tasks.x]\nforever = "G F a"', "tasks.x: a never-ending"),
        ('[tasks.x]\nformula = "F("', "tasks.x.formula"),
        ('[tasks.x]\nmachine = "none.toml"', "tasks.x.machine"),
        (TASKS + "world_reward = 1.0", "the same for every task"),
        ("alpha = 0.5", "alpha"),
    ],
)
def test_refusals(written, more, message):
    with pytest.raises(rw.RulewardError, match=message):
        run(load(written(HEAD + more)))


def test_a_sweep_changes_one_task_and_knows_their_order(written, tmp_path):
    sweep = '[sweep]\n"tasks.Near.formula" = ["F a", "F(L & F a)"]\n'
    study = rw.sweep(written(HEAD + TASKS + sweep), tmp_path / "out", jobs=1)
    values = [float(each.result.by_task["Near"].value) for each in study.runs]
    assert values == pytest.approx([1, 0.99**2], abs=1e-5)
    assert '""Near""' in (tmp_path / "out" / "runs.csv").read_text()
    swapped = '[tasks.far]\nmachine = "far.toml"\n[tasks.Near]\nformula = "F a"\n'
    with pytest.raises(rw.RulewardError, match="sweep"):
        rw.sweep(written(HEAD + swapped + sweep), tmp_path / "out", jobs=1)
