"""What users save names only public paths of ours, and the private ones of releases still load."""

import base64
import json
import pickle
import pickletools
import re
import zipfile
from importlib import import_module

import gymnasium
import pytest
from gymnasium.envs.registration import EnvSpec, load_env_creator
from released import former_specs, second
from released.pins import SAMPLES

import ruleward as rw
from ruleward._released import RELEASED_PATHS

PUBLIC_MODULES = {"ruleward", "ruleward.sb3", "ruleward.worlds"}
FORMER_SPECS = {
    release: json.loads((SAMPLES / f"specs_{release}.json").read_text(encoding="utf-8"))
    for release in ("4a80dfb", "378d71f")
}
pytestmark = pytest.mark.filterwarnings("ignore:At max_risk")


def paths_in(text):
    return set(re.findall(r"ruleward[\w.]*:\w+", text))


def assert_public(path):
    module, name = path.split(":")
    assert module in PUBLIC_MODULES
    assert name in import_module(module).__all__


def episode(env):
    seen = [env.reset(seed=0)[0]]
    for action in [1, 0, 1, 1, 2, 1, 1]:
        obs, reward, terminated, truncated, info = env.step(action)
        seen.append([obs, reward, terminated, truncated, info.get("cost")])
        if terminated or truncated:
            break
    return repr(seen)


def test_the_registry_names_public_paths():
    ours = [spec for spec in gymnasium.registry.values() if spec.namespace == "ruleward"]
    assert len(ours) >= 7
    for spec in ours:
        assert_public(spec.entry_point)


@pytest.mark.parametrize("name", second.SPECS)
def test_a_new_spec_names_public_paths_and_makes_what_a_stored_one_does(name):
    env = second.SPECS[name]()
    text = env.spec.to_json()
    assert paths_in(text)
    for path in paths_in(text):
        assert_public(path)
    assert b"ruleward._" not in pickle.dumps(env.spec)
    again = EnvSpec.from_json(text).make()
    assert again.spec.to_json() == text
    for made in again, *(spec.make() for spec in second.stored_specs(name)):
        assert episode(made) == episode(env)


@pytest.mark.parametrize("name", former_specs.OPTIONS)
@pytest.mark.parametrize("release", FORMER_SPECS)
def test_a_stored_spec_keeps_its_meaning_also_when_saved_again(release, name):
    stored = FORMER_SPECS[release][name]
    env = EnvSpec.from_json(stored["spec"]).make()
    again = EnvSpec.from_json(env.spec.to_json()).make()
    assert former_specs.behaviour(env) == stored["behaviour"]
    assert former_specs.behaviour(again) == stored["behaviour"]


def test_the_table_has_just_the_private_paths_that_the_samples_name():
    texts = [json.dumps(FORMER_SPECS), (second.FOLDER / "specs.json").read_text(encoding="utf-8")]
    private = {path for path in paths_in(" ".join(texts)) if "._" in path}
    assert private == set(RELEASED_PATHS)
    assert all(callable(load_env_creator(path)) for path in private)


@pytest.mark.parametrize("module", ["ruleward._wrappers.tracking", "ruleward._wrap"])
def test_no_other_module_is_made_up(module):
    with pytest.raises(ModuleNotFoundError):
        import_module(module)


def test_a_wrapper_of_another_name_is_refused():
    with pytest.raises(rw.RulewardError, match="Clock"):
        rw.restore_wrapper(rw.worlds.Bridge(), "Clocks")


def pickles_in(path):
    """Yield a pickle, or those in the archive of a Stable-Baselines3 model."""
    if path.suffix == ".pkl":
        yield path.read_bytes()
        return
    with zipfile.ZipFile(path) as archive:
        entries = json.loads(archive.read("data"))
    for entry in entries.values():
        if isinstance(entry, dict) and ":serialized:" in entry:
            yield base64.b64decode(entry[":serialized:"])


def test_stable_baselines3s_files_name_public_paths(tmp_path, monkeypatch):
    monkeypatch.setattr(second, "FOLDER", tmp_path)
    second.write_networks()
    modules = set()
    for path in tmp_path.iterdir():
        for content in pickles_in(path):
            texts = [text for _, text, _ in pickletools.genops(content) if isinstance(text, str)]
            modules.update(text for text in texts if text.startswith("ruleward"))
    assert modules == {"ruleward.sb3"}
