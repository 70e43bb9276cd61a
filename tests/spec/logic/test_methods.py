"""The two methods of translation, the race between them, and the numbers of states."""

import random

import pytest
from lassos import random_formula, text

import ruleward as rw
from ruleward._spec.logic import ltl_to_dfa
from ruleward._spec.logic.composition import Composer
from ruleward._spec.logic.ordering import written_order
from ruleward._spec.logic.parser import parse_formula
from ruleward._spec.logic.tableau_search import searched
from ruleward._spec.logic.work_limit import UnsuitedError, WorkLimit

pytestmark = pytest.mark.filterwarnings("ignore:On a finite trace")

TRACES, RULE, TASK = rw.DFA.from_formula, rw.DFA.violations_of, rw.RewardMachine.from_formula
LETTERS = [{name for i, name in enumerate("abc") if bits >> i & 1} for bits in range(8)]


def each(pattern, count, op=" & "):
    return op.join(f"({pattern.format(i=i, j=i + 1)})" for i in range(1, count + 1))


def successors(machine):
    diagram = machine.automaton.edges.diagram
    rows = ([diagram.successor(state, letter) for letter in LETTERS] for state in machine.states)
    return " ".join("".join(map(str, row)) for row in rows)


@pytest.mark.parametrize("finite", [True, False])
def test_composition_and_search_give_the_very_same_automaton(finite):
    rng, compared = random.Random(0), 0
    while compared < 600:
        written = text(random_formula(rng, rng.randint(2, 16), [*"abcabc", "true", "false"]))
        formula = parse_formula(written.replace("X", "WX", compared % 2))
        names, work_limit = written_order(formula), WorkLimit("")

        def search(part, names=names, work_limit=work_limit):
            return searched(part, names, work_limit, finite=finite)

        try:
            composed = Composer(names, work_limit, None if finite else search).translate(formula)
        except UnsuitedError:
            continue
        assert composed == search(formula), written
        compared += 1


RELEASED = [
    (
        TRACES,
        "F b & F c & F a",
        "01452367 11553377 23672367 33773377 45456767 55557777 67676767 77777777",
    ),
    (
        TRACES,
        "G(a -> F b) & G(c -> WX a) & G !(a & b)",
        "13152425 13152425 53555455 33154425 53555455 55555555",
    ),
    (TRACES, "c U (a & X(b U c))", "12120303 11111111 11224444 12224444 44444444"),
    (TASK, "F c & F(b & F a) & (!a U c)", "05251134 11341134 25253434 34343434"),
    (
        RULE,
        "G(a -> F[1..2] b) & (!b W c) & G(c -> X !c)",
        "01223434 55226634 22222222 78782222 99782222 22222234 22782222 78783434 99786634 22782234",
    ),
]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("build", "formula", "table"), RELEASED)
def test_states_keep_their_released_numbers_in_any_order_of_testing(
    build, formula, table, reverse, monkeypatch
):
    for kept in "_task_of", "_violations_of":
        monkeypatch.setattr(ltl_to_dfa, kept, getattr(ltl_to_dfa, kept).__wrapped__)
    if reverse:
        monkeypatch.setattr(ltl_to_dfa, "testing_order", lambda f: written_order(f)[::-1])
    assert successors(build(formula)) == table


@pytest.mark.parametrize(("build", "formula"), [(TASK, "F(a & F(b & F c))"), (RULE, "F[0..3] a")])
def test_a_kept_translation_does_not_pass_a_lower_limit(build, formula, monkeypatch):
    build(formula)
    monkeypatch.setattr(rw.limits, "automaton_states", 2)
    with pytest.raises(rw.LimitError):
        build(formula)


ORDERED = f"{each('F p{i}', 14)} & {each('!p{j} U p{i}', 13)}"
ONCE_EACH = each("!p{i} U (p{i} U (!p{i} U p{j}))", 11)


@pytest.mark.parametrize(
    ("build", "formula", "states"),
    [
        (TRACES, ORDERED, 16),
        (TASK, ORDERED, 14),
        (TRACES, f"X({ORDERED})", 17),
        (TRACES, f"{each('!p{j} U p{i}', 11)} & F p12 & {ONCE_EACH}", 25),
        (TRACES, each("G F a{i} | F G b{i}", 10), 2),
        (RULE, f"G({each('a{i}', 30, ' | ')} | X z) & {each('G(a{i} -> b{i})', 30)}", 3),
        (RULE, each("F r -> (!p{i} U r)", 25), 4),
        (TRACES, f"{each('F p{i}', 20)} & G({each('p{i} <-> p{j}', 19)})", 3),
    ],
    ids=["ordered", "as a task", "nested", "once each", "fairness", "pairs", "before", "together"],
)
def test_a_small_automaton_takes_little_work(build, formula, states, monkeypatch):
    monkeypatch.setattr(rw.limits, "translation_work", 100_000)
    assert len(build(formula).states) == states


def test_the_rival_wins_where_a_part_is_larger_than_the_whole(monkeypatch):
    monkeypatch.setattr(rw.limits, "translation_work", 100_000)
    assert len(TRACES("F(a & F[30..30] b) & G !a & F c & F d").states) == 1


@pytest.mark.parametrize("build", [TRACES, TASK, RULE])
def test_work_past_the_budget_is_refused(build, monkeypatch):
    monkeypatch.setattr(rw.limits, "translation_work", 30_000)
    with pytest.raises(rw.LimitError, match="translation_work is 30,000"):
        build(each("F[0..2] p{i}", 12))
