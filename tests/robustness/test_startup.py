"""What importing loads, and an installation that cannot be written to."""

import os
import shutil
from pathlib import Path

import ruleward as rw

# Root ignores permissions until it gives up its capabilities.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []


def test_importing_and_stepping_load_nothing_heavy(capped):
    said = capped("""
        import sys
        heavy = {"numba", "scipy", "matplotlib", "torch", "ray"}
        print(sorted(heavy & sys.modules.keys()))
        from ruleward._registry import WORLDS
        for name in WORLDS:
            arguments = {"map": "S.G"} if name == "grid_world" else None
            env = rw.make_env(
                name, world_args=arguments, task="X X true", counterfactual=True
            )
            env.reset(seed=0)
            env.step(0)
        env = rw.make_env("office", task="F coffee", rules="G !plant", max_steps=5)
        env.reset(seed=0)
        env.step(0)
        print(sorted(heavy & sys.modules.keys()))
    """)
    assert said.split() == ["[]", "[]"]


def test_a_read_only_installation_learns(capped, tmp_path):
    site = tmp_path / "site"
    shutil.copytree(
        Path(rw.__file__).parent, site / "ruleward", ignore=shutil.ignore_patterns("__pycache__")
    )
    installed = [site, *site.rglob("*")]
    code = """
        import os
        assert rw.__file__.startswith(os.environ["HOME"])
        assert not os.access(os.environ["HOME"], os.W_OK)
        env = rw.make_env(rw.GridWorld("S.g"), task="F g")
        agent = rw.q_learning(env, steps=2000, seed=0)
        print(agent.compiled, agent.lengths[-20:].min())
    """
    places = dict.fromkeys(["PYTHONPATH", "HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(site))
    try:
        for path in installed:
            path.chmod(0o555)
        assert capped(code, before=UNPRIVILEGED, env=places).split() == ["True", "2"]
    finally:
        for path in installed:
            path.chmod(0o755)
    assert sorted(site.rglob("*")) == sorted(installed[1:])
