"""Worlds in the styles that people publish. Each model is compared with real steps."""

import copy
import dataclasses
import enum
import heapq
import json
import logging
import re
import typing
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from functools import cached_property, partial
from pathlib import Path
from types import MappingProxyType, SimpleNamespace

import gymnasium as gym
import numpy as np
import pygame
import pytest
from gymnasium.spaces import Discrete

import ruleward as rw


class World(gym.Env):
    """`build` runs once, `start` in each reset, and `move` gives each step's observation."""

    observation_space, action_space = Discrete(100), Discrete(2)

    def __init__(self):
        self.build()

    def build(self):
        pass

    def start(self):
        pass

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = 0
        self.start()
        return 0, {}

    def step(self, action):
        return int(self.move(int(action))), 0.0, False, False, {}

    def walk(self, action):
        self.x = min(max(self.x + 2 * action - 1, 0), 3)
        return self.x


def checked_states(make):
    """Return the number of states, having followed a world that was never explored in its model."""
    explored = rw.Explored(make())
    source = explored.source(rewards=True)
    model = source.world.model
    choices, outcomes, successor, _ = model.mdp
    real = make()
    rng = np.random.default_rng(0)
    for episode in range(12):
        real.reset(seed=episode)
        explored.reset(seed=episode)
        states = set(model.starts[0].tolist())
        for action in rng.integers(2, size=15):
            obs = real.step(action)[0]
            rows = [choices[state] + action for state in states]
            after = {at for row in rows for at in successor[outcomes[row] : outcomes[row + 1]]}
            states = {state for state in after if source.observe(state) == obs}
            assert states
            explored.step(action)
            assert explored.inner_state(source.digest, before=False) in states
    return model.n_states


def with_table(table, use):
    class Looker(World):
        def build(self):
            self.bonus = 0
            self.table = table(self)

        def move(self, action):
            return use(self.table, self.walk(action))

    return Looker


def tree():
    return defaultdict(tree)


@pytest.mark.parametrize(
    ("table", "use"),
    [
        (lambda env: defaultdict(int, {3: 7}), lambda table, x: table[x]),
        (lambda env: defaultdict(int, {3: 7}), lambda table, x: table[x] + table.get(3 - x, 0)),
        (lambda env: defaultdict(set, {3: {"a"}}), lambda table, x: len(table[x])),
        (lambda env: defaultdict(lambda: 5), lambda table, x: table[x, "a"]),
        (lambda env: defaultdict(lambda: env.bonus), lambda table, x: table[x]),
        (lambda env: defaultdict(lambda: np.zeros(2)), lambda table, x: table[x][0]),
        (lambda env: defaultdict(lambda: defaultdict(int)), lambda table, x: table[x][x + 1]),
        (lambda env: defaultdict(partial(defaultdict, list)), lambda table, x: len(table[x][0])),
        (lambda env: defaultdict(Counter), lambda table, x: table[x]["a"]),
        (lambda env: {"a": [defaultdict(bool)]}, lambda table, x: table["a"][0][x]),
        (lambda env: tree(), lambda table, x: table[x][x] is None),
        (lambda env: Counter({3: 2}), lambda table, x: table[x] + len(table)),
    ],
)
def test_lookups_make_no_new_states(table, use):
    assert checked_states(with_table(table, use)) <= 5  # Four cells, and the start's observation.


def swallowed(table):
    try:
        return len(table)
    except Exception:
        return 0


@pytest.mark.parametrize(
    "tell",
    [
        len,
        swallowed,
        lambda table: 2 in table,
        lambda table: sum(table),
        lambda table: next(reversed(table)),
        lambda table: len(table.values()),
        lambda table: table.get(2, 9),
        lambda table: table.get(2) is None,
        lambda table: len({**table}),
        lambda table: len(copy.deepcopy(table)),
        lambda table: len(table.copy()),
        lambda table: len(json.dumps(table)),
        lambda table: len(str(table)) % 50,
        lambda table: table == {0: 0},
    ],
)
def test_code_that_sees_the_keys_keeps_them_in_the_state(tell):
    class Explorer(World):
        def start(self):
            self.seen = defaultdict(lambda: 0)

        def move(self, action):
            self.seen[self.walk(action)]
            return tell(self.seen)

    assert checked_states(Explorer) > 5


def test_keys_that_are_seen_and_outlast_the_episode_are_refused():
    with pytest.raises(rw.NotExactError, match="reset leaves 'table'"):
        rw.Explored(with_table(lambda env: defaultdict(int), lambda t, x: t[x] + len(t))())


class HeldEntry(World):
    """The empty list that it holds is also an entry, and is filled a step later."""

    def start(self):
        self.rooms = defaultdict(list)
        self.here = self.rooms[0]

    def move(self, action):
        if action and not self.here:
            self.here.append("coin")
        return len(self.rooms[0])


class ChangingDefault(World):
    def start(self):
        self.prices = defaultdict(lambda: self.x)

    def move(self, action):
        self.walk(action)
        return self.prices[action]


class CountingFactory(World):
    def build(self):
        self.maker = self.make

    def start(self):
        self.made = 0
        self.names = defaultdict(self.maker)

    def make(self):
        self.made += 1
        return 0

    def move(self, action):
        return self.names[self.walk(action)] + self.made


class Inventory(World):
    def start(self):
        self.bag = defaultdict(int)

    def move(self, action):
        self.bag[self.walk(action)] ^= action
        return self.bag[1] + 2 * self.bag[3]


class Heading(enum.Enum):
    LEFT = -1
    RIGHT = 1


Point = namedtuple("Point", "x y")
LOG = logging.getLogger(__name__)
MOVES = MappingProxyType({0: Heading.LEFT, 1: Heading.RIGHT})
DIGIT = re.compile(r"\d")


@dataclasses.dataclass
class Robot:
    at: Point
    heading: Heading = Heading.LEFT
    cargo: list[str] = dataclasses.field(default_factory=list)


class Typed(World):
    def build(self):
        self.folder = Path("maps")
        self.actions = MOVES.keys()

    def start(self):
        self.robot = Robot(Point(0, 0))

    def move(self, action):
        assert action in self.actions
        heading = typing.cast(typing.Any, MOVES[action])
        at = Point((self.robot.at.x + heading.value) % 3, 0)
        self.robot = dataclasses.replace(self.robot, at=at, heading=heading)
        LOG.debug("At %s", self.robot)
        return DIGIT.search(str(at))[0]


class Game:
    def __init__(self):
        self.board = np.zeros(3, int)

    def play(self, action):
        self.board = np.roll(self.board, 1)
        self.board[0] = action
        return self.board.sum()


class Adapter(World):
    def build(self):
        self.env = Game()

    def start(self):
        self.env.board[...] = 0

    def move(self, action):
        return self.env.play(action)


class LakeAdapter(World):
    def build(self):
        self.env = gym.make("FrozenLake-v1", desc=["SF", "FG"], is_slippery=False).unwrapped

    def start(self):
        self.env.reset()

    def move(self, action):
        return self.env.step(1 + action)[0]


class MadeAdapter(LakeAdapter):
    def build(self):
        self.env = gym.make("CliffWalking-v1")


class RandomGoal(World):
    def start(self):
        goal = int(self.np_random.integers(2))
        self.is_done = lambda offset=0: self.x + offset == goal

    def move(self, action):
        self.walk(action)
        return self.is_done()


class Switch(World):
    """Two functions that each reset makes share a variable."""

    def start(self):
        is_on = False

        def flip():
            nonlocal is_on
            is_on = not is_on

        self.flip = flip
        self.read = lambda: is_on

    def move(self, action):
        before = self.read()
        if action:
            self.flip()
        return before


class Keys(enum.IntFlag):
    RED = 1
    BLUE = 2
    GOLD = 4


class KeyRing(World):
    def start(self):
        self.keys = Keys(0)

    def move(self, action):
        self.keys |= Keys(1 << min(self.walk(action), 2))
        return self.keys


class ArrayThenScalar(World):
    def start(self):
        self.level = np.zeros((), int)
        self.parts = {"a": np.zeros(1, int)}

    def move(self, action):
        self.level = np.minimum(self.level + action, 3)
        self.parts["a"] = np.max(self.parts["a"] | action)
        return self.level + self.parts["a"]


class Settings(dict):
    __getattr__ = dict.__getitem__


class Bunch(dict):
    def __init__(self, **entries):
        super().__init__(**entries)
        self.__dict__ = self


class Configured(World):
    def build(self):
        self.settings = Settings(size=3)
        self.state = Bunch(cell=0)

    def start(self):
        self.state.cell = 0

    def move(self, action):
        self.state.cell = (self.state["cell"] + action) % self.settings.size
        return self.state["cell"]


class Tally(Counter):
    last = 0


class Tallied(World):
    def start(self):
        self.tally = Tally()

    def move(self, action):
        before = self.tally.last
        self.tally.last = action
        return before


class Snake(World):
    def start(self):
        self.body = deque([Point(0, 0)], maxlen=2)
        self.food = 2

    def move(self, action):
        self.body.appendleft(Point(self.walk(action), 0))
        if self.x == self.food:
            self.food = int(self.np_random.choice([c for c in range(4) if c != self.x]))
        return 4 * self.food + self.body[-1].x


class Scheduler(World):
    def start(self):
        self.jobs = []
        self.recent = OrderedDict()

    def move(self, action):
        heapq.heappush(self.jobs, (action, "job"))
        self.recent[action] = True
        self.recent.move_to_end(action)
        if len(self.jobs) > 2:
            heapq.heappop(self.jobs)
        return self.jobs[0][0] + 2 * next(iter(self.recent))


class Graph(World):
    @cached_property
    def roads(self):
        import networkx

        return networkx.cycle_graph(4)

    def build(self):
        self.town = self.roads

    def move(self, action):
        self.x = sorted(self.town.neighbors(self.x))[action]
        return self.x + self.town.degree[self.x] + len(self.town.nodes[self.x])


class Paddle(pygame.Rect):
    def __init__(self):
        super().__init__(0, 0, 1, 1)
        self.hits = 0

    def update(self, action):
        self.x = (self.x + action) % 3


class Pong(World):
    def build(self):
        self.wall = pygame.Rect(2, 0, 1, 1)
        self.colour = pygame.Color("red")

    def start(self):
        self.paddle = Paddle()

    def move(self, action):
        self.paddle.update(action)
        self.paddle.hits ^= self.paddle.colliderect(self.wall)
        return self.paddle.x + 3 * self.paddle.hits


class Block(pygame.sprite.Sprite):
    def __init__(self, x, width=1):
        super().__init__()
        self.image = pygame.Surface((width, 1))
        self.rect = self.image.get_rect(x=x)


class Sprites(World):
    def start(self):
        self.player = Block(0)
        self.coins = pygame.sprite.Group(Block(2), Block(3))

    def move(self, action):
        self.player.rect.x = self.walk(action)
        pygame.sprite.spritecollide(self.player, self.coins, True)
        return len(self.coins)


class MeasuredSprite(World):
    def start(self):
        self.player = Block(0)

    def move(self, action):
        width = self.player.image.get_width()
        self.player = Block(0, 1 + action)
        return width


class Arcade:
    def __init__(self):
        pygame.font.init()
        self.screen = pygame.Surface((8, 8))
        self.font = pygame.font.Font(None, 8)
        self.clock = pygame.time.Clock()
        self.score = 0

    def draw(self):
        self.screen.fill("black")
        pygame.draw.rect(self.screen, "red", (self.score, 0, 1, 1))
        self.screen.blit(self.font.render(str(self.score), False, "white"), (0, 2))
        self.clock.tick(5000)


class Rendered(World):
    def build(self):
        self.game = Arcade()

    def start(self):
        self.game.score = 0

    def move(self, action):
        self.game.score = self.walk(action)
        return self.game.score


class DrawnInSteps(Rendered):
    def move(self, action):
        super().move(action)
        self.game.draw()
        return self.game.score


class Trail(Rendered):
    """The pixels are its only record of where it has been."""

    def start(self):
        self.game.score = 0
        self.game.screen.fill("black")

    def move(self, action):
        at = super().move(action), 0
        was_here = self.game.screen.get_at(at).r > 0
        self.game.screen.set_at(at, "red")
        return was_here


class OwnTrail(World):
    """Its surface is an attribute of its own, which is never bound again."""

    def build(self):
        self.screen = pygame.Surface((4, 1))

    def start(self):
        self.screen.fill("black")

    def move(self, action):
        was_here = pygame.surfarray.array3d(self.screen)[self.walk(action)].any()
        self.screen.set_at((self.x, 0), "red")
        return was_here


class Plotted(World):
    def build(self):
        from matplotlib.figure import Figure

        self.view = SimpleNamespace(axes=Figure().add_subplot(), cell=0)

    def start(self):
        self.view.cell = 0

    def move(self, action):
        self.view.cell = self.walk(action)
        return self.x


class PictureMap(World):
    def build(self):
        from PIL import Image

        self.map = Image.new("L", (4, 1))

    def start(self):
        self.map.paste(0, (0, 0, 4, 1))

    def move(self, action):
        before = self.map.getpixel((self.walk(action), 0))
        self.map.putpixel((self.x, 0), 1)
        return before


@pytest.mark.parametrize(
    "world",
    [
        *(HeldEntry, ChangingDefault, CountingFactory, Inventory, Typed, Adapter, LakeAdapter),
        *(ArrayThenScalar, Configured, Tallied, Snake, Scheduler, Graph, Pong, Sprites),
        *(MadeAdapter, RandomGoal, Switch, KeyRing),
        *(MeasuredSprite, Rendered, DrawnInSteps, Trail, OwnTrail, Plotted, PictureMap),
    ],
)
def test_an_ordinary_world_is_explored_unchanged(world):
    assert checked_states(world) > 1


@pytest.mark.parametrize("make", [Rendered, DrawnInSteps])
def test_rendering_changes_no_state(make):
    world = make()
    env = rw.Explored(world)
    digest = env.source(rewards=True).digest
    env.reset()
    world.game.draw()
    env.step(0)
    assert env.inner_state(digest, before=False) == env.inner_state(digest, before=True)


def test_a_game_that_cannot_be_copied_is_left_as_it_was():
    world = Rendered()
    world.game.score = 77
    rw.Explored(world)
    assert world.game.score == 77


def test_steps_that_use_the_frame_time_are_refused():
    class Timed(Rendered):
        def move(self, action):
            return super().move(action) + (self.game.clock.tick() > 10_000)

    with pytest.raises(rw.NotExactError, match="time from a pygame Clock"):
        rw.Explored(Timed())


def far_away(act):
    class Far(World):
        def move(self, action):
            self.x = (self.x + 1) * action % 32
            return act(self) if self.x == 30 else 0

    return Far()


@pytest.mark.parametrize(
    "act", [lambda env: [][0], lambda env: [0][int(env.np_random.random() < 0.2)]]
)
def test_the_users_error_gives_its_line(act):
    line = act.__code__.co_firstlineno
    with pytest.raises(rw.NotExactError, match=f"objects.py, line {line}, .* code raised Index"):
        rw.Explored(far_away(act))


def test_an_error_that_only_a_stand_in_causes_is_not_blamed_on_the_user():
    with pytest.raises(rw.NotExactError, match=r"line \d+, .* limit of Ruleward") as caught:
        rw.Explored(far_away(lambda env: float.is_integer(env.np_random.random())))
    assert "its code raised" not in str(caught.value)


def test_an_error_in_a_reset_after_a_long_episode_is_the_users():
    class Stuck(World):
        def reset(self, **options):
            assert getattr(self, "x", 0) < 30
            return super().reset(**options)

        def move(self, action):
            self.x = (self.x + 1) * action % 32
            return self.x

    with pytest.raises(rw.NotExactError, match="in reset, its code raised AssertionError"):
        rw.Explored(Stuck())
