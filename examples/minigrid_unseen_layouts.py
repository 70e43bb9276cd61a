"""Train on 100 layouts of MiniGrid's DoorKey, and certify the agent on 100 others.

It needs ``pip install minigrid``. Each episode draws one of the seeds, so a certificate has the
mean over them, names the worst, and holds one more certificate for each.

A table has no row for a view that it never met, and takes the first action there. A small room has
few layouts, so many new seeds repeat an old one. The last line counts those that do not.
"""

import gymnasium
from gymnasium.spaces import Discrete
from gymnasium.wrappers import TransformAction
from minigrid.core.actions import Actions
from minigrid.wrappers import ImgObsWrapper

import ruleward as rw

STEPS = 300_000
GAMMA = 0.95
ACTIONS = Actions.left, Actions.right, Actions.forward, Actions.pickup, Actions.toggle


def room():
    return gymnasium.make("MiniGrid-DoorKey-5x5-v0")


def door_key(seeds):
    world = TransformAction(ImgObsWrapper(room()), ACTIONS.__getitem__, Discrete(len(ACTIONS)))

    def labels(obs):
        grid = world.unwrapped
        under = grid.grid.get(*grid.agent_pos)
        return {under.type} if under else set()

    return rw.make_env(world, label_fn=labels, explore={"seed": seeds}, task="F goal")


def layout(seed):
    """Return the picture in letters of how a seed starts."""
    world = room().unwrapped
    world.reset(seed=seed)
    return world.pprint_grid()


def main(steps=STEPS, training=range(100), testing=range(100, 200)):
    agent = rw.q_learning(door_key(training), steps=steps, gamma=GAMMA, seed=0)
    certificate = rw.verify(door_key(testing), agent, GAMMA)
    print(certificate)
    met = set(map(layout, training))
    new = [seed for seed in testing if layout(seed) not in met]
    solved = sum(certificate.by_seed[seed].success.low > 0.99 for seed in new)
    print(f"{len(new)} of the seeds start as none did in training. It solves {solved} of those.")


if __name__ == "__main__":
    main()
