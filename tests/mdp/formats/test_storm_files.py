"""PRISM and JANI through stormpy, and the UMB and DRN files that it writes."""

import sys

import pytest
import stormpy
from model_files import PRISM, TABLE, table_of

import ruleward as rw

P = {"p": 0.75}
COUNTER = """\
dtmc
const int N;
formula odd = mod(x, 2) = 1;
module counter
  x : [0..N];
  [] x < N -> (x'=x+1);
endmodule
label "three" = x=3;
"""


@pytest.fixture(params=[".prism", ".jani"])
def load_program(request, load, tmp_path):
    def load_program(text, **arguments):
        if request.param == ".jani":
            (tmp_path / "source").write_text(text)
            program = stormpy.parse_prism_program(tmp_path / "source", prism_compatibility=True)
            stormpy.io.export_jani_to_file(tmp_path / "out", program.to_jani([])[0], [])
            text = (tmp_path / "out").read_text(encoding="utf-8")
        return load(request.param, "\ufeff" + text.replace("\n", "\r\n"), **arguments)

    return load_program


def test_a_program_gives_its_table(load_program):
    assert table_of(load_program(PRISM, constants=P)) == TABLE


@pytest.mark.parametrize("suffix", [".umb", ".drn"])
def test_what_storm_writes(tmp_path, suffix):
    (tmp_path / "source").write_text(PRISM + "rewards [walk] true : 7; endrewards")
    program = stormpy.instantiate_constants(stormpy.parse_prism_program(tmp_path / "source"), P)[0]
    built = stormpy.build_model(program, options=stormpy.BuilderOptions(build_full=True))
    write = stormpy.io.export_to_umb if suffix == ".umb" else stormpy.io.export_to_drn
    write(built, path := tmp_path / f"model{suffix}")
    assert table_of(rw.Model.load(path, reward="pay")) == TABLE
    assert rw.Model.load(path, reward="default").step(0, 1).reward == 7
    with pytest.raises(rw.RulewardError, match="several rewards"):
        rw.Model.load(path).step(0, 1)


def test_labels_mix_variables_constants_and_other_labels(load_program):
    labels = {"x": "x > N/2", "both": '"three" | ("x" & x < N)', "edge": '"init" | "deadlock"'}
    table = table_of(load_program(COUNTER, constants={"N": 5}, labels=labels))
    found = [table[state, 0][0][3] for state in range(5)]
    assert found == [set(), set(), {"three", "x", "both"}, {"x", "both"}, {"x", "edge"}]


@pytest.mark.parametrize("labels", [{}, {"end": '"three" & !false'}, {"end": "x=3"}])
def test_stop_keeps_a_huge_model_small(load_program, labels, monkeypatch):
    monkeypatch.setattr(rw.limits, "product_states", 1000)
    arguments = {"constants": {"N": 10**9}, "labels": labels}
    assert load_program(COUNTER, **arguments, stop="end" if labels else "three").n_states == 4
    with pytest.raises(rw.LimitError, match="too many states"):
        load_program(COUNTER, **arguments)


def test_stop_beside_other_labels(load, load_program):
    arguments = {"constants": {"N": 9}, "labels": {"big": "x>1", "end": "x=3"}, "stop": "end"}
    assert load(".pm", COUNTER, **arguments).n_states == 4
    table = table_of(load_program(COUNTER, **arguments))
    assert table[3, 0] == [(1, 3, 0, {"big", "end", "three"})]


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (PRISM, {}, "give a value in `constants` for: p"),
        (PRISM, {"constants": {**P, "q": 1}}, "no constant 'q'"),
        (PRISM, {"constants": {"p": "high"}}, "'p' must be a finite number"),
        (PRISM, {"constants": P, "labels": {"a": "y=1"}}, "label 'a'.*no Boolean expression"),
        (PRISM, {"constants": P, "stop": "gaol"}, "Did you mean 'goal'"),
        (PRISM.replace("1-p", "p"), {"constants": P}, "sum to"),
        (PRISM.replace("x'=2", "x'=x+4"), {"constants": P}, "out of the range"),
        (
            PRISM.replace("x'=2", "x'=x+4").replace('"pit"', '"out_of_bounds"'),
            {"constants": P},
            "out-of-bounds",
        ),
        (COUNTER, {"constants": {"N": 2.5}}, "'N' must be a whole number"),
        (COUNTER.replace("dtmc", "ctmc"), {}, "continuous-time"),
    ],
    ids=lambda each: each if isinstance(each, str) and "\n" not in each else "",
)
def test_refusals(load_program, text, arguments, message):
    with pytest.raises(rw.RulewardError, match=message):
        load_program(text, **arguments)


def test_a_syntax_error_has_its_line_and_prints_nothing(load, capfd):
    with pytest.raises(rw.RulewardError, match="Parsing error at 5"):
        load(".nm", PRISM.replace("[jump] x=0 ->", "[jump] x=0 >>"))
    assert capfd.readouterr() == ("", "")


def test_without_stormpy_the_extra_is_named(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "stormpy", None)
    with pytest.raises(rw.RulewardError, match=r"ruleward\[storm\]"):
        load(".prism", PRISM)
