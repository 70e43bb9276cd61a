"""Respelling the expressions of PRISM and JANI that Storm would evaluate wrongly.

Storm makes 4 of ``mod(-4, 4)``. And it makes -25 of ``pow(-5, 2)``, unless the base is a variable
or a compound, since it evaluates the text ``-5^2``. So it is given

    a - b * floor(a / b)    for    a modulo b
    pow(a + 0 * b, b)       for    a to the power b

The new base stays a compound if either operand has a variable. If neither has, Storm either leaves
it so or works out the whole power itself, which it does rightly.

JANI's ``sgn`` of a negative number, and its ``trc``, are wrong too, and are written out by cases.
"""

import re
from typing import Any

from ruleward._errors import InputError

_NUMBER = r"\d*\.?\d+(?:[eE][-+]?\d+)?"
# Each token keeps the blanks before it, so that joining the tokens gives the text back.
_TOKEN = re.compile(rf'\s*(?:"[^"]*"|\.\.|->|<=>|=>|{_NUMBER}|\w+|\S)')
_NAME = re.compile(r"\s*[A-Za-z_]\w*")
_BEFORE_EXPRESSIONS = ("init", "rewards")  # The keywords that an expression may follow.
_AFTER_EXPRESSIONS = (";", ",", "?", ":", "->")
_SPELLINGS = {
    "mod": " (({a}) - ({b}) * floor(({a}) / ({b})))",
    "pow": " pow(({a}) + 0 * ({b}), {b})",
}
_INFIX = {"%": "mod", "^": "pow"}


def respelt_prism(text: str) -> str:
    """Return a program or an expression, which Storm can parse and has no comments, respelt."""
    # A level has the items inside one open parenthesis: tokens, and whole calls and groups.
    levels: list[list[str]] = [[]]
    for token in _TOKEN.findall(text):
        if token.strip() == "(":
            levels.append([])
        elif token.strip() == ")" and len(levels) > 1:
            inside = _without_infix(levels.pop())
            outside = levels[-1]
            name = ""
            if outside and _NAME.fullmatch(outside[-1]) and _is_operand(outside[-1]):
                name = outside.pop()
            outside.append(_call(name, inside))
        else:
            levels[-1].append(token)
    return "(".join("".join(_without_infix(level)) for level in levels)


def _is_operand(item: str) -> bool:
    return item.strip() not in _BEFORE_EXPRESSIONS and re.search(r"[\w)]$", item) is not None


def _call(name: str, inside: list[str]) -> str:
    """Return a function's call, or with no `name` a group in parentheses."""
    arguments = [""]
    for item in inside:
        if item.strip() == ",":
            arguments.append("")
        else:
            arguments[-1] += item
    function = name.strip()
    if function == "func":  # PRISM's older form is func(mod, a, b).
        function = arguments.pop(0).strip()
    if function in _SPELLINGS and len(arguments) == 2:
        return _SPELLINGS[function].format(a=arguments[0], b=arguments[1])
    return f"{name}({''.join(inside)})"


def _without_infix(items: list[str]) -> list[str]:
    """Return one level with ``%`` and ``^`` respelt. Only a sign binds more tightly than they."""
    _refuse_chained_implications(items)
    done: list[str] = []
    rest = iter(items)
    for item in rest:
        if item.strip() not in _INFIX or not done:
            done.append(item)
            continue
        left = done.pop()
        while done and done[-1].strip() == "-" and not any(map(_is_operand, done[-2:-1])):
            left = done.pop() + left
        right = next(rest, "")
        while right.endswith("-"):
            right += next(rest, " ")
        done.append(_SPELLINGS[_INFIX[item.strip()]].format(a=left, b=right))
    return done


def _refuse_chained_implications(items: list[str]) -> None:
    implied = False
    for item in map(str.strip, items):
        if item == "=>" and implied:
            raise InputError(
                "a => b => c needs parentheses, since Storm groups it from the left. Write "
                "a => (b => c), or (a => b) => c."
            )
        if item == "=>":
            implied = True
        elif item in _AFTER_EXPRESSIONS:
            implied = False


def respelt_jani(node: dict[str, Any]) -> dict[str, Any]:
    """Return a JSON object respelt, given that those inside it already are."""
    if "left" in node and "right" in node:
        a = node["left"]
        b = node["right"]
        if node.get("op") == "%":
            return _modulo(a, b)
        if node.get("op") == "pow":
            return _binary(_binary(a, "+", _binary(0, "*", b)), "pow", b)
    if "exp" in node:
        a = node["exp"]
        if node.get("op") == "sgn":
            return _choice(_binary(a, "<", 0), -1, _choice(_binary(0, "<", a), 1, 0))
        if node.get("op") == "trc":
            return _choice(_binary(a, "<", 0), {"op": "ceil", "exp": a}, {"op": "floor", "exp": a})
    if _is_exported_modulo(node):
        return node["then"]  # type: ignore[no-any-return]
    return node


def _is_exported_modulo(node: dict[str, Any]) -> bool:
    """Return whether this is ``a ≥ 0 ? a % b : a % b + b``, as Storm exports PRISM's ``mod``."""
    match node:
        case {"op": "ite", "if": {"op": "≥", "left": a, "right": 0}, "else": {"right": b}}:
            modulo = _modulo(a, b)
            return bool(node.get("then") == modulo and node["else"] == _binary(modulo, "+", b))
    return False


def _modulo(a: Any, b: Any) -> dict[str, Any]:
    quotient = {"op": "floor", "exp": _binary(a, "/", b)}
    return _binary(a, "-", _binary(b, "*", quotient))


def _choice(condition: Any, then: Any, otherwise: Any) -> dict[str, Any]:
    return {"op": "ite", "if": condition, "then": then, "else": otherwise}


def _binary(left: Any, operator: str, right: Any) -> dict[str, Any]:
    return {"op": operator, "left": left, "right": right}
