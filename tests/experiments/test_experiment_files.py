"""Reading experiment files, and running them without the command line."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import ruleward as rw
from ruleward._experiments import bundled
from ruleward._experiments.experiment import load
from ruleward._experiments.running import run

WORLD = '[world]\nmap = "k.S.d"\nmax_steps = 20\n'
EDGES = """edges = [
    { from = "out", when = "k", to = "in" },
    { from = "in", when = "d", to = "DONE", reward = 1 },
]
"""
TASK = "[task.machine]\n" + EDGES
LEARNER = "[learner]\nsteps = 20_000\nalpha = 1.0\nepsilon = 0.5\nseed = 3\n"
KEY_THEN_DOOR = 0.9**5  # Two steps to the key, then four to the door.


@pytest.fixture
def read(tmp_path):
    def read(text, **other_files):
        for name, content in {"mine.toml": text, **other_files}.items():
            (tmp_path / name).write_bytes(content.encode())
        return load(tmp_path / "mine.toml")

    return read


def test_own_map_and_machine_reach_the_known_value(read):
    result = run(read(WORLD + TASK + LEARNER)).result
    assert (result.value.low, result.optimum.high) == pytest.approx([KEY_THEN_DOOR] * 2, abs=1e-6)
    assert result.success.low == pytest.approx(1)
    assert (result.steps, result.seed, result.max_steps, result.gamma) == (20_000, 3, 20, 0.9)
    assert result.compiled
    assert result.violation is None


def test_named_files_are_taken_in_so_that_the_experiment_stands_alone(read):
    text = '[world]\nmap_file = "floor"\nmax_steps = 20\n[task]\nmachine = "job"\n' + LEARNER
    experiment = read(text, floor="\ufeffk.S.d", job=EDGES.replace("\n", "\r\n"))
    assert experiment == read(WORLD + TASK + LEARNER)
    assert read(experiment.to_toml()) == experiment
    assert pickle.loads(pickle.dumps(experiment)) == experiment


def test_a_file_as_people_type_it_gives_the_same_run(read):
    clean = WORLD + TASK + LEARNER
    typed = clean.replace("[world]", "[World]").replace("alpha", " Alpha").replace("map", "MAP")
    typed = "\ufeff" + (typed + 'algorithm = " Q_Learning"\n').replace("\n", " \r\n\r\n")
    assert np.array_equal(run(read(typed)).agent.q_table, run(read(clean)).agent.q_table)


def test_a_file_means_the_same_as_the_python_call(read):
    experiment = read("""
        [world]
        id = "bridge"
        slip = 0.1
        max_steps = 30
        [learner]
        algorithm = "sarsa"
        episodes = 200
        alpha = { kind = "exponential", start = 0.5, end = 0.1, steps = 1000 }
        epsilon = { kind = "linear", start = 1, end = 0.1, steps = 2000 }
        seed = 0
    """)
    env = rw.make_env("bridge", max_steps=30, world_args={"slip": 0.1})
    alpha, epsilon = rw.Exponential(0.5, 0.1, 1000), rw.Linear(1, 0.1, 2000)
    agent = rw.sarsa(env, 200, alpha=alpha, epsilon=epsilon, seed=0)
    assert np.array_equal(run(experiment).agent.q_table, agent.q_table)


def test_the_world_reward_is_added_to_the_tasks(read):
    text = WORLD + "step_reward = -0.1\n[task]\nworld_reward = 0.5\n" + TASK + LEARNER
    expected = KEY_THEN_DOOR - 0.05 * sum(0.9**step for step in range(6))
    assert run(read(text)).result.optimum.low == pytest.approx(expected, abs=1e-6)


def test_a_run_without_a_seed_records_the_one_it_drew(read):
    experiment = read(WORLD + TASK + "[learner]\nsteps = 500\n")
    first = run(experiment)
    again = run(read(first.experiment.to_toml()))
    assert again.result == first.result
    assert again.agent.lengths.tolist() == first.agent.lengths.tolist()
    assert len({experiment.seeded().learner.seed for _ in range(5)}) > 1


def test_limits_hold_for_the_run_only(read):
    before = rw.limits.automaton_states
    with pytest.raises(rw.LimitError, match="automaton_states is 1"):
        run(read(WORLD + TASK + LEARNER + "[limits]\nautomaton_states = 1\n"))
    assert rw.limits.automaton_states == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[world]", "[wrold]", "unknown key 'wrold'. Did you mean 'world'?"),
        ("[world]", "version = 3\nnew = 1\n[world]", "format version 3"),
        ("max_steps", "max_step", "world: unknown key 'max_step'. Did you mean 'max_steps'?"),
        ("max_steps", "slipp", "world: unknown key 'slipp'. Did you mean 'slip'?"),
        ("max_steps = 20", 'render_mode = "human"', "world: unknown key 'render_mode'"),
        ('map = "k.S.d"', 'id = "brige"', "Did you mean 'bridge'?"),
        ('map = "k.S.d"', "", "world: give the id of a world, or your own map"),
        ("max_steps = 20", 'id = "bridge"', "world: give id or map, not both"),
        ("max_steps = 20", 'map_file = "x"', "world: give map or map_file, not both"),
        ('map = "k.S.d"', 'map_file = "absent"', "absent: cannot be read"),
        ("alpha", "alpah", "learner: unknown key 'alpah'. Did you mean 'alpha'?"),
        ("alpha = 1.0", "env = 1", "learner: unknown key 'env'"),
        ("alpha = 1.0", 'algorithm = "sarsa"\ncounterfactual = true', "key 'counterfactual'"),
        ("alpha = 1.0", 'algorithm = "qlearning"', "Did you mean 'q_learning'?"),
        ("1.0", '{ kind = "linear", start = 1, end = 0 }', "learner: alpha: steps: this key is"),
        ("1.0", '{ kind = "lin", start = 1, end = 0, steps = 9 }', "alpha: kind must be one of"),
        ("seed = 3", "[limits]\nproduct_state = 5", "Did you mean 'product_states'?"),
        ("seed = 3", "[limits]\nproduct_states = 0", "limits: product_states must be at least 1"),
        (TASK, "[task]\nmachine = 3\n", "task.machine: expected a table or the name of a file"),
        (LEARNER, "", "learner: this key is required"),
        ("seed = 3", "seed = ", "line 13"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(read, old, new, message):
    with pytest.raises(rw.RulewardError, match=r"mine\.toml: .*" + re.escape(message)):
        read((WORLD + TASK + LEARNER).replace(old, new))


def test_a_mistake_in_a_machine_file_names_that_file(read):
    with pytest.raises(rw.RulewardError, match=r"task.machine: \S*job: edges\[2\]: .*'reward'"):
        read(WORLD + '[task]\nmachine = "job"\n' + LEARNER, job=EDGES.replace("reward", "rewad"))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "optimum"), [("letter_world", -0.043013625), ("bridge", 0.278687549)]
)
def test_the_bundled_examples_reach_the_known_optimum(name, optimum, seed):
    result = run(load(bundled.find(name)).seeded(seed)).result
    assert result.optimum.low == pytest.approx(optimum, abs=2e-6)
    assert result.value.low > optimum - 0.001


@pytest.mark.parametrize(("which", "success"), [(0, 0.99), (1, 0.7)])
def test_the_experiments_in_the_manual_learn_their_tasks(which, success, read):
    manual = (Path(__file__).parents[2] / "docs" / "experiments.md").read_text(encoding="utf-8")
    text = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)[which]
    assert run(read(text)).result.success.low > success
