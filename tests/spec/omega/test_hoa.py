"""HOA files: every kind that is read, against a direct evaluator; refusals; and saving."""

import itertools
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from lassos import holds, random_formula, random_lasso, text

import ruleward as rw

GF_A = """HOA: v1
States: 1
Start: 0
AP: 1 "a"
Acceptance: 1 Inf(0)
--BODY--
State: 0
[0] 0 {0}
[!0] 0
--END--
"""
LETTERS = [set(), {"a"}, {"b"}, {"a", "b"}]
CONDITIONS = {
    "Inf(0)": lambda seen: 0 in seen,
    "Inf(0) & Inf(1) & Inf(2)": lambda seen: {0, 1, 2} <= seen,
    "t": lambda seen: True,
    "Fin(0)": lambda seen: 0 not in seen,
    "f": lambda seen: False,
    "Fin(0) & Inf(1) | Fin(2) & Inf(3)": lambda s: s & {0, 1} == {1} or s & {2, 3} == {3},
    "Inf(0) | Fin(1) & (Inf(2) | Fin(3))": lambda seen: min(seen & {0, 1, 2, 3} | {4}) % 2 == 0,
    "Fin(!0) & Inf(1)": lambda seen: "!0" not in seen and 1 in seen,
}


@pytest.fixture
def load(tmp_path):
    def loaded(content):
        (tmp_path / "task.hoa").write_bytes(content.encode())
        return rw.Buchi.load(tmp_path / "task.hoa")

    return loaded


def random_automaton(rng, most):
    def edges():
        count = rng.choice([0, *[1] * 6, *[most] * 3])
        return [
            (rng.randrange(3), {k for k in range(4) if rng.random() < 0.35}) for _ in range(count)
        ]

    return [[edges() for _ in LETTERS] for _ in range(3)]


def written(automaton, condition):
    lines = [f'HOA: v1 Start: 0 AP: 2 "a" "b" Acceptance: 4 {condition} --BODY--']
    for state, rows in enumerate(automaton):
        lines.append(f"State: {state}")
        for label, edges in zip(["!0&!1", "0&!1", "!(0|!1)", "0&1&t"], rows, strict=True):
            lines += [f"[{label}] {to} {{{' '.join(map(str, sets))}}}" for to, sets in edges]
    return "\n".join([*lines, "--END--"])


def accepted(automaton, condition, prefix, loop):
    """Look at the strongly connected sets of the runs' graph, each as a whole."""
    word, edges = prefix + loop, []
    for state, place in itertools.product(range(3), range(len(word))):
        after = place + 1 if place + 1 < len(word) else len(prefix)
        for to, sets in automaton[state][LETTERS.index(word[place])]:
            edges.append(((state, place), (to, after), sets if 0 in sets else sets | {"!0"}))

    def reach(node):
        seen = {node}
        while more := {b for a, b, _ in edges if a in seen} - seen:
            seen |= more
        return seen

    ahead = {node: reach(node) for node in reach((0, 0))}
    for node in ahead:
        part = {other for other in ahead[node] if node in ahead[other]}
        inside = [sets for a, b, sets in edges if a in part and b in part]
        if inside and CONDITIONS[condition](set().union(*inside)):
            return True
    return False


@pytest.mark.parametrize("condition", CONDITIONS)
def test_random_automata_keep_their_language(condition, load):
    rng, verdicts = random.Random(condition), set()
    for _ in range(25):
        automaton = random_automaton(rng, 1 if "Fin" in condition else 2)
        task = load(written(automaton, condition))
        for prefix, loop in (random_lasso(rng, "ab") for _ in range(12)):
            verdicts.add(verdict := accepted(automaton, condition, prefix, loop))
            assert task.accepts(prefix, loop) == verdict, written(automaton, condition)
    assert verdicts == {False, condition != "f"}


@pytest.mark.parametrize(
    "body",
    [
        # It guesses the next letter, once, and then for ever.
        "State: 0 [t] 1 [t] 2 State: 1 [0] 3 State: 2 [!0] 3 State: 3 {0} [t] 3",
        "State: 0 [t] 1 [t] 2 State: 1 {0} [0] 1 [0] 2 State: 2 {0} [!0] 1 [!0] 2",
    ],
)
@pytest.mark.parametrize("seal", ["", 'ruleward-good-for-mdps: "0"'])
def test_an_automaton_that_guesses_a_coin_is_made_good_for_mdps(body, seal, load):
    task = load(f'HOA: v1 Start: 0 AP: 1 "a" {seal} Acceptance: 1 Inf(0) --BODY-- {body} --END--')
    coin = rw.Model.from_outcomes([[[(0.5, 0, 0, 0), (0.5, 1, 0, 0)]]] * 2, 0, labels={"a": [1]})
    assert rw.max_success(rw.make_env(coin, task=task)).low == 1


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + GF_A.replace("\n", "\r\n\r\n"),
        GF_A.replace("\n", " "),
        GF_A.replace("Start", '/* a /* nested " */ one */ tool: "x /* --END--" Start'),
        GF_A.replace("[0] 0 {0}\n[!0] 0", "0 0 {0}"),
        GF_A.replace("AP:", "Alias: @x 0 Alias: @not-x !@x AP:").replace("[!0]", "[@not-x | f]"),
        "HOA: v1 States: --ABORT--\n" + GF_A + "HOA: v1 --ABORT--",
        'HOA: v1 Start: 0 Start: 1 AP: 1 "a" Acceptance: 1 Inf(0) --BODY-- '
        'State: [0] 0 "yes" {0} 0 1 State: [!0] 1 0 1 --END--',
        GF_A.replace("Inf(0)", "Inf(!0)").replace("[0] 0 {0}\n[!0] 0", "[0] 0 [!0] 0 {0}"),
    ],
)
def test_the_ways_to_write_one_automaton(content, load):
    task, rng = load(content), random.Random(0)
    for prefix, loop in (random_lasso(rng, "a") for _ in range(30)):
        assert task.accepts(prefix, loop) == ({"a"} in loop)


def test_implicit_labels_count_from_the_first_proposition(load):
    task = load(
        'HOA: v1 Start: 0 AP: 2 "a" "b" Acceptance: 1 Inf(0) --BODY-- State: 0 0 0 {0} 0 0 --END--'
    )
    assert [task.accepts([], [letter]) for letter in LETTERS] == [False, True, False, False]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("HOA: v1", "never {", "no HOA file"),
        ("v1", "v2", "line 1: only version v1"),
        ("Start: 0", "Start: 0&0", "line 3: an alternating"),
        ("[!0] 0", "[!0] 0&0", "line 9: an alternating"),
        (
            "Acceptance: 1 Inf(0)",
            "acc-name: Streett 2\nAcceptance: 4 (Fin(0)|Inf(1))&(Fin(2)|Inf(3))",
            "line 6: Streett acceptance is not read",
        ),
        (
            "Inf(0)\n--BODY--\nState: 0",
            "Fin(0)\n--BODY--\nState: 0 [t] 0",
            "line 7: a nondeterministic",
        ),
        ("Inf(0)", "Inf(1)", "line 5: the condition needs"),
        ("Inf(0)", "Often(0)", "line 5: the condition needs"),
        ("Acceptance: 1 Inf(0)", "", "no Acceptance"),
        ("States: 1", "Weights: 1", "line 2: the header Weights"),
        ("States: 1", "States: 1 States: 1", "line 2: States: is given twice"),
        ("States: 1", "States: 2000000000", "automaton_states"),
        ('1 "a"', '2 "a" "a"', "line 4: AP: needs"),
        ("[!0] 0", "[!1] 0", "line 9: 1 is no proposition"),
        ("[!0] 0", "[@x] 0", "line 9: @x is no proposition"),
        ("[!0] 0", "[!0] 1", "line 9: there is no state 1"),
        ("[!0] 0", "0", "line 7: a label goes"),
        ("[0] 0 {0}\n[!0] 0", "0", "line 7: with implicit labels"),
        ("{0}", "{1}", "line 8: there is no acceptance set 1"),
        ("--END--", "", "ends before --END--"),
        ("--END--", "State: 0 --END--", "line 10: state 0 is given twice"),
        ("--END--", "--END--\n" + GF_A, "line 11: a second automaton"),
        ("[!0]", "/* [!0]", "line 9: this comment is never closed"),
        ("[!0]", "[~0]", "line 9: unexpected '~'"),
    ],
)
def test_the_rest_is_refused_by_name_and_line(old, new, message, load):
    with pytest.raises(rw.RulewardError, match=rf"task\.hoa: .*{message}"):
        load(GF_A.replace(old, new))


def test_what_is_saved_loads_as_the_same_task(tmp_path):
    rng = random.Random(0)
    odd = ['F G "a \\"b\\" \\\\ /* c"', "false", "true"]
    for formula in odd + [text(random_formula(rng, 8)) for _ in range(40)]:
        (task := rw.Buchi.from_formula(formula)).save(tmp_path / "task.hoa")
        assert rw.Buchi.load(tmp_path / "task.hoa") == task, formula


def test_the_stored_sample_keeps_its_states_and_its_steering():
    task = rw.Buchi.load(Path(__file__).with_name("saved.hoa"))
    assert task.automaton.states == (0, 1, "0 or 1", "rejected")
    assert task.accepts([{"c"}], [{"a"}])
    assert not task.accepts([], [{"a"}, {"c"}])


# The folder of Spot's programs. Whoever names one expects the comparison, so it is never skipped.
SPOT_BIN = os.environ.get("SPOT_BIN", "")


@pytest.mark.skipif(not SPOT_BIN and not shutil.which("ltl2tgba"), reason="Spot is not installed")
def test_spot_agrees_in_both_directions(tmp_path, load):
    def spot(program, *arguments):
        command = [Path(SPOT_BIN, program), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    rng = random.Random(1)
    for formula in (random_formula(rng, 7, windows=False) for _ in range(40)):
        rw.Buchi.from_formula(text(formula)).save(ours := tmp_path / "ours.hoa")
        for options in ["-B"], ["--tgba"], ["-D", "--parity"]:
            task = load(spot("ltl2tgba", *options, text(formula)))
            for prefix, loop in (random_lasso(rng) for _ in range(10)):
                assert task.accepts(prefix, loop) == holds(formula, prefix, loop)
        assert spot("autfilt", "--count", f"--equivalent-to={tmp_path / 'task.hoa'}", ours) == "1\n"


def test_the_seal_does_not_outlast_a_change_of_acceptance(tmp_path):
    rw.Buchi.from_formula("G F a").save(path := tmp_path / "task.hoa")
    path.write_text(path.read_text().replace("Inf(0)", "Fin(0)").replace("Buchi", "co-Buchi"))
    task = rw.Buchi.load(path)
    assert (task.accepts([], [{"a"}]), task.accepts([], [set()])) == (False, True)
