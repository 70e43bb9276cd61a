"""Cross Gymnasium's slippery lake under a shield, and prove how well the agent does."""

from gymnasium.envs.toy_text.frozen_lake import MAPS

import ruleward as rw

CELLS = "".join(MAPS["8x8"])


def lake_labels(obs: int) -> set[str]:
    return {"G": {"goal"}, "H": {"hole"}}.get(CELLS[obs], set())


if __name__ == "__main__":
    env = rw.make_env(
        "FrozenLake8x8-v1", task="F goal", rules=["G !hole"], max_risk=0.01, label_fn=lake_labels
    )
    print(f"Risk of a hole under any policy: {env.risk}")
    print(f"Best success without the shield: {env.success_before}")
    print(f"Best success with the shield:    {env.success_after}")
    agent = rw.q_learning(env, steps=2_000_000, gamma=0.99, seed=0)
    print(rw.verify(env, agent, gamma=0.99))
