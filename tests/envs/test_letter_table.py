import numpy as np

import ruleward as rw
from ruleward._envs.attached import Attached
from ruleward._envs.letter_table import MISSING, LetterTable, entry_of
from ruleward._spec.memories.memory import Field, Memory, Role, Update


class Echo(Memory):
    name = "echo"
    roles = Role.SHOWN | Role.PAYS
    fields = (Field("echo", 4),)
    reads_action = True
    reads_end = True

    def start(self, labels):
        return (0,)

    def read(self, state, step):
        return Update((step.action,), pay=10.0 * step.ended)


def test_entries_are_the_moves_of_the_specification():
    world = rw.GridWorld("Sabc")
    env = rw.make_env(world, task="F(a & F b)", rules="G(a -> X !c)", penalty=2.0, max_steps=9)
    spec = Attached(env, Echo()).memory_tracker.spec
    names = ["a", "b", *(f"other{at}" for at in range(49)), "c"]
    table = LetterTable(spec, names)
    table.number(spec.start(None))
    rng = np.random.default_rng(0)
    met = {}
    for _ in range(1500):
        running = [at for at, config in enumerate(table.configs) if not spec.is_over(config)]
        row = int(rng.choice(running))
        held = [bit for bit in (0, 1, 30, 51) if rng.random() < 0.5]
        bits = sum(1 << bit for bit in held)
        action = int(rng.integers(4))
        ended = bool(rng.integers(2))
        key = row, bits, action, ended
        assert entry_of(table.letters, *key) == met.get(key, MISSING)
        entry = met[key] = table.fill(row, bits, action, ended=ended)

        letter = spec.letter(frozenset(names[bit] for bit in held), action, ended=ended)
        move = spec.advance(table.configs[row], letter)
        letters = table.letters
        assert table.configs[letters.successor[entry]] == move.config
        assert letters.reward[entry] == move.pay - 2.0 * move.violated
        assert letters.ended[entry] == move.ended
        assert letters.success[entry] == move.success
        assert letters.violated[entry] == move.violated
    assert len(table.moves) == len(met) > 500
    assert any(move.violated for move in table.moves)
