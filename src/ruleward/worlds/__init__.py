"""The built-in worlds. Each labels itself, has an exact model, and has no time limit of its own."""

from ruleward.worlds import bridge, letter
from ruleward.worlds.bridge import Bridge
from ruleward.worlds.letter import LetterWorld

__all__ = ["Bridge", "LetterWorld", "bridge", "letter"]
