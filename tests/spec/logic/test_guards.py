"""Guards: their grammar, their meaning and their errors."""

from itertools import product

import pytest

import ruleward as rw
from ruleward._spec.logic.parser import parse_guard


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("", lambda a, b, c: True),
        ("FALSE", lambda a, b, c: False),
        ("a | b & !c", lambda a, b, c: a or (b and not c)),
        ("a || b && ~c", lambda a, b, c: a or (b and not c)),
        ("NOT a And (b or c)", lambda a, b, c: not a and (b or c)),
        ("a -> b -> c", lambda a, b, c: not a or not b or c),
        ("(a -> b) -> c", lambda a, b, c: (a and not b) or c),
        ("a <-> b | c", lambda a, b, c: a == (b or c)),
        ('\ufeff !!"a"\t/ ( z , - )\r\n', lambda a, b, c: a),
    ],
)
def test_a_guard_and_its_printed_form_have_the_truth_table(text, meaning):
    formula = parse_guard(text).formula
    assert parse_guard(str(formula)).formula == formula
    for values in product([False, True], repeat=3):
        labels = frozenset(name for name, on in zip("abc", values, strict=True) if on)
        assert formula.holds(labels) == meaning(*values)


@pytest.mark.parametrize(
    ("text", "tests"),
    [("a", None), ("/ (-)", ("-",)), ("a/(nz,Z,-)", ("NZ", "Z", "-")), ("a / (Z,)", ("Z",))],
)
def test_counter_tests(text, tests):
    assert parse_guard(text).tests == tests


@pytest.mark.parametrize("name", ["F", "G", "X", "Z", "until", "notes", "order", "android", "clé"])
def test_names_that_resemble_operators_are_plain_names(name):
    assert parse_guard(name).formula.propositions == {name}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a &", "column 4: it ends too early"),
        ("(a | b", r"column 7: a '\)' is missing"),
        ("a $ b", "column 3: unexpected"),
        ("a / (Q)", "column 6: a counter's test is Z, NZ or -"),
        ("a / Z", "column 5"),
        ("F goal", "no temporal operators"),
        ("len('a')", "column 4"),
        ("!" * 1000 + "a", "formula_depth"),
        ("a|" * 60_000 + "a", "formula_length"),
        (3, "must be text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_guard_says_where(text, message):
    with pytest.raises(rw.RulewardError, match=message):
        parse_guard(text)
