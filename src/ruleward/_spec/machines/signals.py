r"""Signals: labels that no world can report, by which a step tells more than its labels.

    \0repeats     the world has ended, and a never-ending task reads this step's labels for ever
    \0<j>         the agent has chosen option j, if that is not 0
    \0action <a>  the world has taken the action with index a
    \0ended <b>   whether the world has ended, as 0 or 1

Saved agents hold signals among the label sets that they have seen, so the spelling is fixed.
Whatever shows labels to a user calls `without_signals` first.
"""

from ruleward._spec.logic.labels import Labels

_SIGNAL = "\0"
_ACTION = f"{_SIGNAL}action "
_ENDED = f"{_SIGNAL}ended "
REPEATS = f"{_SIGNAL}repeats"


def signals(option: int, *, ended: bool) -> Labels:
    """Return the signals of an option, and of a world's end under a never-ending task."""
    found = set()
    if option:
        found.add(f"{_SIGNAL}{option}")
    if ended:
        found.add(REPEATS)
    return frozenset(found)


def action_signal(action: int) -> str:
    """Return the signal of the action with this index."""
    return f"{_ACTION}{action}"


def end_signal(ended: bool) -> str:
    """Return the signal that says whether the world has ended."""
    return f"{_ENDED}{int(ended)}"


def without_signals(letter: Labels) -> Labels:
    """Return the labels that the world itself has reported."""
    return frozenset(name for name in letter if not name.startswith(_SIGNAL))


def with_option(letter: Labels, option: int) -> Labels:
    """Return the letter of the same step, had the agent chosen `option`."""
    return (letter - signals(option_in(letter), ended=False)) | signals(option, ended=False)


def option_in(letter: Labels) -> int:
    """Return the option that is signalled."""
    return _number_after(_SIGNAL, letter) or 0


def action_in(letter: Labels) -> int | None:
    """Return the index of the action, if that is signalled."""
    return _number_after(_ACTION, letter)


def end_in(letter: Labels) -> bool | None:
    """Return whether the world has ended, if that is signalled."""
    ended = _number_after(_ENDED, letter)
    if ended is None:
        return None
    return bool(ended)


def _number_after(prefix: str, letter: Labels) -> int | None:
    for name in letter:
        if name.startswith(prefix) and name[len(prefix) :].isdigit():
            return int(name[len(prefix) :])
    return None
