"""Files that release 4a80dfb wrote or read still open, and mean the same."""

import pytest
import torch
from released import stored
from released.pins import SAMPLES, check
from specimens import assert_holds

import ruleward as rw


@pytest.mark.parametrize("name", stored.USES)
def test_a_stored_file_gives_the_released_figures(name):
    check("files", name, stored.USES[name]())


@pytest.mark.parametrize("name", ["product.drn", "policy.drn"])
def test_a_stored_export_loads_and_means_what_a_new_one_does(tmp_path, name):
    stored.WRITERS[SAMPLES / name](tmp_path / name)
    old = rw.Model.load(SAMPLES / name)
    new = rw.Model.load(tmp_path / name)
    assert_holds(rw.solve(old, 0.9).value, float(rw.solve(new, 0.9, tolerance=1e-12).value))


def test_the_stored_agent_learns_on_and_keeps_its_history():
    agent = rw.load_agent(stored.AGENT)
    before = agent.rewards.tolist()
    agent.learn(stored.agent_env(), steps=2000, checkpoints=2500)
    assert agent.rewards[: len(before)].tolist() == before
    assert len(agent.rewards) > len(before)
    assert [point.steps for point in agent.curve] == [1000, 2000, 3000, 5000]


def test_the_stored_dqn_goes_on_learning_into_its_stored_buffer():
    model = stored.load_dqn()
    rows, steps = model.replay_buffer, model.num_timesteps
    position, weights = rows.pos, model.policy.parameters_to_vector()
    torch.set_num_threads(1)
    model.learn(20, reset_num_timesteps=False)
    assert model.replay_buffer is rows
    assert type(rows) is rw.sb3.CounterfactualReplayBuffer
    assert model.num_timesteps == steps + 20
    assert (rows.pos - position) % rows.buffer_size == 2 * 20  # A row for each state of the task.
    assert (model.policy.parameters_to_vector() != weights).any()
