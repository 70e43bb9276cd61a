"""Diagrams and DOT say what the machine does, and users' text stays text."""

import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import pygraphviz
import pytest
from PIL import Image

import ruleward as rw

AWKWARD = ["<script>", 'a"b', "$x$", "a\\n&amp;"]


def texts(svg):
    return [each.text for each in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def drawn(thing, folder, **options):
    rw.draw(thing, folder / "picture.svg", **options)
    return texts((folder / "picture.svg").read_bytes())


def test_a_diagram_has_each_state_guard_and_effect_in_order(tmp_path):
    machine = rw.RewardMachine(
        {0: {"a": rw.To(0, add=(1,)), "b / (NZ)": rw.To(rw.DONE, 2), "true": rw.To(0, -1)}},
        counters=(0,),
    )
    assert drawn(machine, tmp_path) == [
        *["1. a", "counter +1", "3. otherwise", "pays -1", "2. b / (NZ)", "pays 2"],
        *["0", "DONE"],
    ]


def test_only_a_rule_says_violated(tmp_path):
    assert "violated" in drawn(rw.DFA.violations_of("G !a"), tmp_path)
    assert "violated" not in drawn(rw.DFA.from_formula("F a"), tmp_path)


@pytest.mark.parametrize("name", AWKWARD)
def test_names_and_titles_are_text(name, tmp_path):
    with matplotlib.rc_context({"text.usetex": True}):
        found = drawn(rw.DFA([name], name, []), tmp_path, title=name)
        assert matplotlib.rcParams["text.usetex"]
    assert found == [name, name]


def test_control_characters_are_spelt_out(tmp_path):
    assert drawn(rw.DFA(["a\0b"], "a\0b", []), tmp_path) == ["a\\x00b"]


def test_graphviz_reads_back_the_edges():
    graph = pygraphviz.AGraph(string=rw.RewardMachine.from_formula("!c U (a & X b)").to_dot())
    names = {node: node.attr["label"] for node in graph if node != "start"}
    assert {"DONE", "FAIL"} < set(names.values())
    into_done = {e.attr["label"] for e in graph.edges() if names.get(e[1]) == "DONE"}
    assert into_done == {"b: pays 1"}


@pytest.mark.parametrize("name", AWKWARD)
def test_graphviz_shows_names_as_they_are(name):
    graph = pygraphviz.AGraph(string=rw.DFA([name], name, []).to_dot())
    assert texts(graph.draw(format="svg", prog="dot")) == [name]


def test_a_large_machine_is_refused_but_still_has_dot_and_a_repr():
    machine = rw.RewardMachine.from_formula("F[1..60] a")
    with pytest.raises(rw.LimitError, match="too large to draw"):
        rw.draw(machine)
    assert machine._repr_svg_() is None
    assert machine.to_dot().count("pays 1") == 60


def test_each_format_is_what_its_name_says_and_repeats(tmp_path):
    for name, start in [("a.PDF", b"%PDF"), ("a.svg", b"<?xml"), ("a.png", b"\x89PNG")]:
        contents = set()
        for _ in range(2):
            rw.draw(rw.DFA.from_formula("F a"), tmp_path / name)
            contents.add((tmp_path / name).read_bytes())
        assert [each.startswith(start) for each in contents] == [True]
    with Image.open(tmp_path / "a.png") as image:
        assert image.convert("L").getextrema()[0] < 100


def test_drawing_is_silent_and_leaves_pyplot_alone():
    program = (
        "import sys, ruleward as rw; machine = rw.DFA.from_formula('F a'); machine.to_dot();"
        "assert 'matplotlib' not in sys.modules; machine._repr_svg_();"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    noise = [line for line in done.stderr.splitlines() if "font cache" not in line]
    assert (done.returncode, noise) == (0, [])
