"""Which experiments a ``[sweep]`` table stands for, and how its mistakes are refused."""

import pytest

import ruleward as rw
from ruleward._experiments import bundled
from ruleward._experiments.experiment import load
from ruleward._experiments.sweeps.plan import read_plan
from ruleward.worlds.office import TASKS

BASE = """
[world]
map = "S..g"

[task]
formula = "F g"

[learner]
steps = 1_000
"""


@pytest.fixture
def plan(tmp_path):
    def read(sweep, base=BASE):
        (tmp_path / "study.toml").write_bytes(f"{base}\n{sweep}".encode())
        return read_plan(tmp_path / "study.toml")

    return read


def arguments(plan, *names):
    learners = [job.experiment.learner.arguments() for job in plan.jobs.values()]
    return [tuple(each.get(name) for name in names) for each in learners]


def test_the_grid_varies_its_first_key_slowest_and_the_seed_fastest(plan):
    found = plan('[sweep]\nseeds = [7, 3]\n"learner.alpha" = [0.1, 1]\n"learner.gamma" = [0.5, 0]')
    assert arguments(found, "alpha", "gamma", "seed") == [
        (alpha, gamma, seed) for alpha in (0.1, 1) for gamma in (0.5, 0) for seed in (7, 3)
    ]


def test_variants_have_their_own_arguments_and_cross_with_the_grid(plan):
    found = plan("""
        [sweep]
        learner.gamma = [0.5, 0.9]
        variants.plain.learner.alpha = 0.3
        variants."R. Max"."learner.algorithm" = "model_based"
    """)
    assert arguments(found, "alpha", "gamma") == [(0.3, 0.5), (0.3, 0.9), (None, 0.5), (None, 0.9)]
    assert found.manifest.groups[2].settings == {"variant": "R. Max", "learner.gamma": 0.5}


@pytest.mark.parametrize(
    "typed",
    [
        "[sweep]\nseeds = [0, 1]\nlearner.steps = [10, 20]",
        "[sweep]\nseeds = 2\n[sweep.learner]\nsteps = [10, 20]",
        '[Sweep]\r\n\r\n SEEDS = 2 \r\n" Learner . Steps " = [10, 20]\r\n',
    ],
)
def test_other_spellings_are_the_same_sweep(plan, typed):
    clean = plan('[sweep]\nseeds = 2\n"learner.steps" = [10, 20]')
    assert plan(typed, "\ufeff# Mine\n" + BASE.replace("steps", "STEPS")).manifest == clean.manifest


def test_without_seeds_the_files_own_is_used(plan):
    assert plan("seed = 5\n[sweep]\nlearner.alpha = [0.1]").manifest.seeds == [5]


def test_a_key_of_a_schedule_and_a_file_can_be_swept(plan, tmp_path):
    (tmp_path / "a.txt").write_text("S.g")
    found = plan(
        'alpha = { kind = "linear", start = 1.0, end = 0.1, steps = 9 }\n'
        '[sweep]\nlearner.alpha.start = [0.5]\nworld.map_file = ["a.txt"]',
        BASE.replace('map = "S..g"', ""),
    )
    assert arguments(found, "alpha") == [(rw.Linear(0.5, 0.1, 9),)]
    assert found.jobs["001-seed-0"].experiment.world.map == "S.g"


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("seeds = 0", "sweep: seeds must be at least 1"),
        ("seeds = []", "seeds: expected a list"),
        ("seeds = [1, 1.0]", "1 is listed twice"),
        ("seeds = 1_000_000_000_000", "more than the 100,000"),
        ("seeds = 100_000\nlearner.alpha = [0.1, 0.2]", "200,000 runs"),
        ("seed = 3", "Did you mean 'seeds'"),
        ("alpha = [0.1]", "Name a table and a key"),
        ("lerner.alpha = [0.1]", "Did you mean 'learner'"),
        ("learner.alpah = [0.1]", "with learner.alpah = 0.1: .*Did you mean 'alpha'"),
        ("learner.alpha = 0.1", "learner.alpha: expected a list"),
        ("learner.seed = [1]", "list the seeds"),
        ('learner.alpha = [1]\n"learner.alpha" = [0]', "learner.alpha is set twice"),
        ("learner.alpha = [1]\nvariants.a.learner.alpha.end = 0", "learner.alpha is set twice"),
        ("variants = [1]", "a table of its own"),
        ("variants.a = 1", "variants.a: expected a table"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(plan, table, message):
    with pytest.raises(rw.RulewardError, match=f"study.toml: .*{message}"):
        plan(f"[sweep]\n{table}")


def test_a_file_with_no_sweep_is_refused(plan):
    with pytest.raises(rw.RulewardError, match=r"no \[sweep\] table"):
        plan("")


def test_a_single_run_ignores_the_sweep(tmp_path):
    (tmp_path / "a.toml").write_text(BASE)
    (tmp_path / "b.toml").write_text(f"{BASE}\n[sweep]\nnonsense = 1")
    assert load(tmp_path / "a.toml") == load(tmp_path / "b.toml")


@pytest.mark.parametrize(("name", "runs"), [("office_study", 300), ("office_slippery", 120)])
def test_the_bundled_studies_are_of_coffee_and_mail(name, runs):
    jobs = read_plan(bundled.find(name)).jobs.values()
    assert [job.experiment.task.formula for job in jobs] == [TASKS["coffee_and_mail"]] * runs
