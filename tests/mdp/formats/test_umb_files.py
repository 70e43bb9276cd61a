"""UMB archives, written here from the specification."""

import gzip
import random
import tarfile
from contextlib import suppress

import pytest
from model_files import TABLE, doubles, table_of, umb, words

import ruleward as rw

PROBABILITIES = "branch-to-probability.bin"


@pytest.mark.parametrize("compression", ["", "gz", "xz"])
def test_an_archive_gives_its_transitions_labels_and_all_three_kinds_of_reward(load, compression):
    assert table_of(load(".umb", umb(compression=compression))) == TABLE


@pytest.mark.parametrize("size", [128, 256])
def test_rational_probabilities(load, size):
    parts = [3, 4, 1, 4, 1, 2, 2, 4, 1, 1, 7, 7]
    content = b"".join(part.to_bytes(size // 16, "little") for part in parts)
    system = {"branch-probability-type": {"type": "rational", "size": size}}
    assert table_of(load(".umb", umb({PROBABILITIES: content}, system))) == TABLE


def test_rational_intervals(load):
    ends = [(1, 2, 3, 4), (1, 4, 1, 2), *[(1, 2, 1, 2)] * 2, *[(1, 1, 1, 1)] * 2]
    content = b"".join(part.to_bytes(8, "little") for each in ends for part in each)
    system = {"branch-probability-type": {"type": "rational-interval", "size": 256}}
    model = load(".umb", umb({PROBABILITIES: content}, system)).as_env().labelled_mdp
    assert sorted(zip(*model.uncertainty, strict=True))[:4] == [
        (0.25, 0.5),
        (0.5, 0.5),
        (0.5, 0.5),
        (0.5, 0.75),
    ]


@pytest.mark.parametrize(
    ("archive", "message"),
    [
        (umb(system={"time": "stochastic", "#players": 0}), "CTMC"),
        (umb(system={"time": "urgent-stochastic"}), "Markov automaton"),
        (umb(system={"#players": 2}), "stochastic game"),
        (umb(system={"#observations": 2}), "POMDP"),
        (umb(system={"branch-probability-type": None}), "LTS"),
        (umb(system={"branch-probability-type": {"type": "double-interval"}}), "should have"),
        (umb(system={"#players": 0}), "two choices"),
        (umb(system={"#states": 10**12}), "product_states"),
        (umb(system={"#branches": 7}), "should have 56"),
        (umb(**{"format-version": 2}), "format version 2"),
        (umb({"index.json": None}), "no index.json"),
        (umb({"annotations/aps/pit/states/values.bin": None}), "no annotations/aps/pit"),
        (umb({"branch-to-target.bin": words(1, 2, 0, 1, 1, 2**32 + 2)}), "names state 4294967298"),
        (umb({"choice-to-branches.bin": words(0, 4, 2, 5, 6)}), "must rise"),
        (umb({"state-is-initial.bin": words(0b011)}), "one initial state.*has 2"),
        (umb({PROBABILITIES: doubles(0.7, 0.25, 0.5, 0.5, 1, 1)}), "State 0, action 0.*0.95"),
        (umb(compression="gz")[:-8] + bytes(8), "damaged.*CRC"),
        (b"state 0", "no UMB archive"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusals(load, archive, message):
    with pytest.raises(rw.RulewardError, match=f"model.umb: .*{message}"):
        load(".umb", archive)


@pytest.mark.parametrize(
    ("kind", "message"), [(tarfile.REGTYPE, "model_bytes"), (tarfile.XHDTYPE, "headers")]
)
def test_a_huge_entry_is_refused_by_its_header_alone(load, kind, message):
    entry = tarfile.TarInfo("index.json")
    entry.size, entry.type = 4 * 10**9, kind
    with pytest.raises(rw.RulewardError, match=message):
        load(".umb", gzip.compress(entry.tobuf()))


def test_bytes_after_the_last_entry_count_towards_the_limit(load, monkeypatch):
    monkeypatch.setattr(rw.limits, "model_bytes", 100_000)
    assert load(".umb", gzip.compress(umb())).n_states == 3
    with pytest.raises(rw.LimitError, match="model_bytes"):
        load(".umb", gzip.compress(umb() + bytes(200_000)))


@pytest.mark.parametrize("compression", ["", "gz", "xz"])
def test_damage_is_never_a_crash(load, compression):
    rng, whole = random.Random(0), umb(compression=compression)
    places = [at for at, byte in enumerate(whole) if byte]
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[rng.choice(places)] = rng.randrange(256)
        with suppress(rw.RulewardError):
            table = table_of(load(".umb", damaged[: rng.choice([None, *places[::200]])]))
            assert table == TABLE or not compression  # A plain tar has no checksum of its content.
