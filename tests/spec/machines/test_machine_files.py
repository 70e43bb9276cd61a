"""The TOML form of a machine."""

from pathlib import Path

import pytest
from specimens import random_case, reach

import ruleward as rw
from ruleward import DONE, FAIL, RewardMachine, To

SAMPLE = Path(__file__).with_name("machine_v1.toml")
TEXT = SAMPLE.read_text()
MACHINE = RewardMachine(
    {
        "collect": {
            "mail": To("collect", add=(1,)),
            "office & !plant / (NZ)": To("deliver", 0.5, reset=(0,)),
        },
        "deliver": {"plant": FAIL, "home": To(DONE, 1)},
    },
    initial="collect",
    counters=(0,),
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "task.toml"


def test_the_stored_sample_still_opens():
    assert RewardMachine.load(SAMPLE) == MACHINE
    renamed = RewardMachine.load(SAMPLE, rename={"mail": "letter"})
    assert renamed.propositions == {"letter", "office", "plant", "home"}


def test_renaming_a_proposition_that_the_file_lacks_is_refused():
    with pytest.raises(rw.RulewardError, match="mial"):
        RewardMachine.load(SAMPLE, rename={"mial": "letter"})


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT.replace("\n", "  \r\n\r\n"),
        TEXT.replace("DONE", " done").replace("NZ", "nz").replace("1.0", "1"),
        TEXT[TEXT.index("counters") :],
    ],
    ids=["windows", "typed", "defaults"],
)
def test_a_file_as_people_write_it_is_the_same_machine(path, text):
    path.write_bytes(text.encode())
    assert RewardMachine.load(path) == MACHINE


@pytest.mark.parametrize(
    "machine",
    [
        MACHINE,
        RewardMachine({0: {}}),
        RewardMachine({"DONE": {'"a/b \\" c" | "not"': DONE, "F": "DONE", "": 1}, 1: {}}, 1),
    ],
)
def test_saving_and_loading_gives_an_equal_machine(path, machine):
    machine.save(path)
    assert RewardMachine.load(path) == machine


@pytest.mark.filterwarnings("ignore:.*can never be taken")
def test_random_machines_survive_a_file(path):
    cases = [random_case(seed)[1:] for seed in range(20)]
    plain = [m for m, arcs in cases if not any(callable(a.to.reward) for r in arcs for a in r)]
    assert len(plain) > 3
    for machine in plain:
        machine.save(path)
        assert RewardMachine.load(path) == machine


def test_a_reward_function_is_refused_and_the_old_file_kept(path):
    MACHINE.save(path)
    with pytest.raises(rw.RulewardError, match="'goal' pays by a function"):
        reach(reward=lambda *step: 1).save(path)
    assert RewardMachine.load(path) == MACHINE


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("reward = 0.5", "rewrad = 0.5", "rewrad"),
        ("reward = 0.5", "reward = nan", "reward"),
        ("reward = 0.5", "reward = ", "line 16"),
        ("version = 1", "version = 2\nnew = 1", "Upgrade"),
        ('to = "deliver"', 'to = "delivre"', "Did you mean 'deliver'"),
        ('"home"', '"home &"', "'deliver'.*column 7"),
    ],
)
def test_a_mistake_names_the_file_and_the_place(path, old, new, message):
    path.write_text(TEXT.replace(old, new))
    with pytest.raises(rw.RulewardError, match=f"task.toml: .*{message}"):
        RewardMachine.load(path)
