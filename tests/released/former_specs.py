"""Specs whose arguments have since changed their meaning, or their default.

With a release installed, ``python -m released.former_specs`` in `tests` prints its sample.
"""

import json

import ruleward as rw

OPTIONS = {
    "a shield of no named kind": {"task": "F(a & F b)", "rules": "G !L", "max_risk": 0.2},
    "a finite task with G F": {"task": "G F b"},
    "a rule about the start": {"rules": ["G !L & !a"], "penalty": 1},
}


def behaviour(env):
    """Return what a walk to the left end, and then to the right, shows and pays."""
    seen = [repr(env.action_space), env.reset(seed=0)[0].tolist()]
    for action in [3, 1, 1, 1, 1]:
        obs, reward, terminated, _, _ = env.step(action)
        seen.append([obs.tolist(), float(reward), bool(terminated)])
        if terminated:
            break
    return seen


def main():
    sample = {}
    for name, options in OPTIONS.items():
        env = rw.make_env("grid_world", world_args={"map": "aS.bL"}, max_steps=6, **options)
        sample[name] = {"spec": env.spec.to_json(), "behaviour": behaviour(env)}
    print(json.dumps(sample))


if __name__ == "__main__":
    main()
