"""Files that release 378d71f wrote still open, and mean the same."""

import json

import pytest
from released import second
from released.pins import differences, plain

import ruleward as rw

FIGURES = json.loads((second.FOLDER / "figures.json").read_text(encoding="utf-8"))


@pytest.mark.filterwarnings("ignore:The last trajectory")
@pytest.mark.parametrize("name", FIGURES)
def test_a_stored_file_gives_the_released_figures(name):
    found = plain(second.USES[name]())
    assert not list(differences(FIGURES[name], found, name))


@pytest.mark.parametrize("name", second.AGENTS)
def test_a_stored_agent_learns_on_and_keeps_its_history(name):
    agent = rw.load_agent(second.FOLDER / f"agent_{name}.npz")
    before = agent.rewards.tolist()
    make, _ = second.AGENTS[name]
    agent.learn(make(), steps=100)
    assert agent.steps == 1600
    assert agent.rewards[: len(before)].tolist() == before
    assert len(agent.rewards) > len(before)
