"""A PRISM or JANI file means what its language says, wherever Storm would read it otherwise."""

import json
import math
import random

import pytest
import stormpy
from model_files import table_of

import ruleward as rw


def as_jani(text, folder):
    (folder / "source").write_text(text)
    program = stormpy.parse_prism_program(folder / "source", prism_compatibility=True)
    stormpy.io.export_jani_to_file(folder / "out", program.to_jani([])[0], [])
    return (folder / "out").read_text(encoding="utf-8")


def paid(model, state=0):
    return [each for each in model.to_arrays()[1][state].tolist() if each > -math.inf]


def jani_of(*edges, automata=(), **more):
    """A model with the variable x, which starts at -4, the constant c = -4 and the reward r."""
    bounded = {"kind": "bounded", "base": "int", "lower-bound": -9, "upper-bound": 99}
    automaton = {"locations": [{"name": "l"}], "initial-locations": ["l"], "name": "m"}
    model = {
        "jani-version": 1,
        "name": "model",
        "type": "mdp",
        "features": ["derived-operators"],
        "constants": [{"name": "c", "type": "int", "value": -4}],
        "variables": [
            {"name": "x", "type": bounded, "initial-value": -4},
            {"name": "r", "type": "real", "transient": True, "initial-value": 0},
        ],
        "automata": [automaton | {"edges": list(edges)}],
        "system": {"elements": [{"automaton": "m"}]},
    }
    return json.dumps(model | more)


def edge_to(*destinations, location="l", **more):
    chance = {"exp": 1 / len(destinations)}
    listed = [
        {
            "location": "l",
            "probability": chance,
            "assignments": [{"ref": name, "value": value} for name, value in each.items()],
        }
        for each in destinations
    ]
    return {"location": location, "destinations": listed, **more}


EVERYWHERE = """\
mdp
const int c = -4;
const int zero = {of_c};
formula f = {of_x};
module m
  x : [-4..-4] init -4;
  y : [{of_c}..{of_c}+9] init {of_c};
  [go] {of_x}=0 & f=0 & y=0 -> (1+{of_x})/2:(y'={of_x}+zero+1) + 0.5:(y'=1);
endmodule
label "good" = {of_x}=0 & y=1;
rewards [go] {of_x}=0 : 7+{of_x}; endrewards
"""


@pytest.mark.parametrize(
    "form", ["mod(@, 4)", "(@%4)", "func(mod, @, 4)", "(pow(@, 2)-16)", "(-@^2-16)", "mod(@,-c)"]
)
def test_modulo_and_powers_are_right_wherever_they_stand(load, form):
    text = EVERYWHERE.format(of_c=form.replace("@", "c"), of_x=form.replace("@", "x"))
    model = load(".prism", text, labels={"mine": form.replace("@", "x") + "=0 & y=1"})
    assert table_of(model)[0, 0] == [(1.0, 1, 7.0, {"good", "mine"})]


def test_modulo_that_storm_has_exported_to_jani(load, tmp_path):
    text = """mdp module m x : [-5..0] init -5; [] x<0 -> (x'=x+1); endmodule
    rewards [] true : mod(x, 4); endrewards"""
    model = load(".jani", as_jani(text, tmp_path), labels={"a": "mod(x, 4) = 0"})
    assert [paid(model, state) for state in range(5)] == [[3], [0], [1], [2], [3]]
    assert "a" in table_of(model)[0, 0][0][3]


def random_expression(rng, depth):
    """Return an integer expression in PRISM and in JANI, and its value."""
    if not depth:
        number = rng.randint(-6, 6)
        return rng.choice([("x", "x", -4), ("c", "c", -4), (str(number), number, number)])
    (a, left, u), (b, right, v) = (random_expression(rng, rng.randrange(depth)) for _ in "ab")
    n = rng.randint(1, 3)

    def node(op, other=right):
        return {"op": op, "left": left, "right": other}

    options = [
        (f"({a}+{b})", node("+"), u + v),
        (f"({a} - {b})", node("-"), u - v),
        (f"({a}*{b})", node("*"), u * v),
        (f"min({a},{b})", node("min"), min(u, v)),
        (f"(-({a}))", {"op": "-", "left": 0, "right": left}, -u),
        (f"pow({a},{n})", node("pow", n), u**n),
        (f"({a}^{n})", node("pow", n), u**n),
        (f"pow({a},x+6)", node("pow", {"op": "+", "left": "x", "right": 6}), u**2),
        (f"mod({a},{n + 1})", node("%", n + 1), u % (n + 1)),
        (f"(1-{a}%2)", {"op": "-", "left": 1, "right": node("%", 2)}, 1 - u % 2),
        (f"floor({a}/{n})", {"op": "floor", "exp": node("/", n)}, u // n),
        (f"ceil({a}/{n})", {"op": "ceil", "exp": node("/", n)}, -(-u // n)),
        (f"max({a},-({a}))", {"op": "abs", "exp": left}, abs(u)),
        (f"({a}>0?1:({a}<0?-1:0))", {"op": "sgn", "exp": left}, (u > 0) - (u < 0)),
        (f"({a}>0?floor({a}/2):ceil({a}/2))", {"op": "trc", "exp": node("/", 2)}, int(u / 2)),
    ]
    if v:
        options.append((f"mod({a},{b})", node("%"), u % v))
    return rng.choice(options)


def test_random_expressions_have_pythons_values(load):
    """Each is a guard, which Storm simplifies, and a reward, which it does not."""
    rng = random.Random(0)
    cases = [random_expression(rng, rng.randint(1, 3)) for _ in range(300)]
    values = [value for *_, value in cases]
    commands = "".join(f"[a{at}] {e}={v} -> true;\n" for at, (e, _, v) in enumerate(cases))
    rewards = "".join(f"[a{at}] true : {e};\n" for at, (e, *_) in enumerate(cases))
    text = f"mdp const int c=-4; module m x : [-4..0] init -4; {commands} endmodule "
    assert paid(load(".prism", f"{text} rewards {rewards} endrewards")) == values
    edges = [
        edge_to({"r": e}, guard={"exp": {"op": "=", "left": e, "right": v}}) for _, e, v in cases
    ]
    assert paid(load(".jani", jani_of(*edges))) == values


def test_a_chain_of_implications_needs_parentheses(load):
    text = 'mdp module m b : bool; [] b => b -> true; endmodule label "a" = {};'
    with pytest.raises(rw.RulewardError, match=r"a => \(b => c\)"):
        load(".prism", text.format("b => b => b"))
    assert table_of(load(".prism", text.format("b => (b => b)")))[0, 0][0][3] == {"a"}


SYNCHRONISED = """mdp
module robot
  x : [0..4];
  [z] x=0 -> 0.5:(x'=1) + 0.5:(x'=4);
  []  x=0 -> (x'=2);
  [a] x=0 -> (x'=3);
  [z] x=0 -> (x'=4);
endmodule
module watcher
  y : [0..2];
  [b] y=0 -> (y'=2);
  [z] true -> (y'=1);
  [z] true -> (y'=2);
endmodule
rewards [z] true : 1; [] true : 2; [a] true : 3; [b] true : 4; endrewards
"""


@pytest.mark.parametrize("suffix", [".prism", ".jani"])
def test_actions_are_in_the_files_order(load, tmp_path, suffix):
    text = SYNCHRONISED
    if suffix == ".jani":  # Storm's export sorts the edges, so put them back.
        jani = json.loads(as_jani(text, tmp_path))
        robot = jani["automata"][0]["edges"]
        robot.sort(key=lambda edge: edge["destinations"][0]["assignments"][0]["value"])
        text = json.dumps(jani)
    labels = {f"{name}{at}": f"{name}={at}" for name in "xy" for at in range(1, 5)}
    model = load(suffix, text, labels=labels)
    assert paid(model) == [1, 1, 2, 3, 1, 1, 4]
    table = table_of(model)
    found = [{"".join(sorted(each[3])) for each in table[0, at]} for at in range(7)]
    assert found == [
        *({"x1y1", "x4y1"}, {"x1y2", "x4y2"}),
        *({"x2"}, {"x3"}, {"x4y1"}, {"x4y2"}, {"y2"}),
    ]


def test_actions_that_no_modules_share_are_in_the_files_order(load):
    text = """mdp
    module m x : [0..9]; [z] true -> (x'=1); [] true -> (x'=2); [a] true -> (x'=3);
      [z] true -> (x'=4); endmodule
    module n y : [0..9]; [b] true -> (y'=5); [] true -> (y'=6); endmodule"""
    table = table_of(load(".prism", text, labels={f"to{n}": f"x+y={n}" for n in range(1, 7)}))
    assert [table[0, at][0][3] for at in range(6)] == [{f"to{n}"} for n in range(1, 7)]


@pytest.mark.parametrize("first", ["", '"default"'])
def test_unnamed_rewards_are_told_apart_by_their_places(load, first):
    text = f"""mdp module m x : [0..1]; [] true -> true; endmodule
    rewards {first} true : 1; endrewards rewards "pay" true : 2; endrewards
    rewards true : 3; endrewards"""
    with pytest.raises(rw.RulewardError, match=r"several rewards.*rewards_3"):
        load(".prism", text).step(0, 0)
    names = ["default" if first else "rewards_1", "pay", "rewards_3"]
    assert [paid(load(".prism", text, reward=name)) for name in names] == [[1], [2], [3]]


def test_a_jani_reward_that_depends_on_the_outcome_is_not_averaged(load):
    with pytest.raises(rw.RulewardError, match="'r' differs between the destinations"):
        load(".jani", jani_of(edge_to({"x": 0, "r": 10}, {"x": 1})))
    late = edge_to({"x": 0, "r": "x"}, {"x": 1, "r": "x"})
    for destination in late["destinations"]:
        destination["assignments"][1]["index"] = 1
    with pytest.raises(rw.RulewardError):
        load(".jani", jani_of(late))
    assert paid(load(".jani", jani_of(edge_to({"x": 0, "r": 10}, {"x": 1, "r": 10})))) == [10]


def test_a_jani_boolean_that_an_edge_sets_is_no_label_that_never_holds(load):
    jani = json.loads(jani_of(edge_to({"x": 0, "crash": True}, {"x": 1})))
    flag = {"name": "crash", "type": "bool", "transient": True, "initial-value": False}
    jani["variables"].append(flag)
    with pytest.raises(rw.RulewardError, match="crash"):
        rw.make_env(load(".jani", json.dumps(jani)), rules="G !crash")
