"""Cross Gymnasium's slippery lake under a shield, and prove how well the agent does."""

from gymnasium.envs.toy_text.frozen_lake import MAPS

import ruleward as rw

CELLS = "".join(MAPS["8x8"])
STEPS = 4_000_000


def lake_labels(obs: int) -> set[str]:
    return {"G": {"goal"}, "H": {"hole"}}.get(CELLS[obs], set())


if __name__ == "__main__":
    env = rw.make_env(
        "FrozenLake8x8-v1",
        task="F goal",
        rules=["G !hole"],
        max_risk=0.01,
        label_fn=lake_labels,
    )
    print(f"Risk of a hole under any policy:    {env.risk}")
    print(f"Best safe success within the bound: {rw.max_success(env.env, max_risk=0.01)}")
    print(f"Best safe success under the shield: {rw.max_success(env, safe=True)}")
    alpha = rw.Exponential(0.3, 0.003, STEPS)
    agent = rw.q_learning(env, steps=STEPS, alpha=alpha, gamma=0.99, initial_q=1, seed=0)
    print(rw.verify(env, agent, gamma=0.99))
