"""Your own world, with states named by strings: a corridor of ten positions."""

import ruleward as rw

END = 9


class Corridor(rw.KeyedEnv):
    """Action 0 goes left and 1 goes right. `reset` and `step` could also be ``async def``."""

    position = 0

    def get_state(self) -> str:
        return str(self.position)

    def action_size(self) -> int:
        return 2

    def reset(self) -> str:
        self.position = 0
        return self.get_state()

    def step(self, action: int) -> rw.StepResult:
        self.position = self.position + 1 if action == 1 else max(self.position - 1, 0)
        done = self.position == END
        return rw.StepResult(self.get_state(), 1.0 if done else -0.01, done)


if __name__ == "__main__":
    world = Corridor()
    agent = rw.q_learning(world, episodes=200, gamma=0.9, seed=0)
    value, rewards = rw.run_episode(world, agent, gamma=0.9, max_steps=100)
    print(f"The greedy policy takes {len(rewards)} steps, worth {value:.6f}.")
