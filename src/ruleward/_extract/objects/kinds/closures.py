"""The frozen form of a function that a reset or a step makes, such as a lambda for the goal."""

from collections.abc import Hashable
from types import CellType, FunctionType
from typing import TYPE_CHECKING, Any

from ruleward._extract.objects.kinds.kind import Keyed, Kind
from ruleward._extract.objects.variables import ABSENT, Variable

if TYPE_CHECKING:
    from ruleward._extract.objects.freezing import Freezer, Thawer


class Closure(Kind):
    """Each call makes another function, so it is frozen as its code and the values it encloses."""

    @staticmethod
    def is_new(function: FunctionType, surveyed: set[int]) -> bool:
        """Return whether the user's code has made a function since it was `surveyed`."""
        if id(function) in surveyed or id(function.__globals__) not in surveyed:
            return False
        if "<locals>" not in function.__qualname__ or vars(function):
            return False
        # A surveyed cell is a variable of its own, which a copy would not follow.
        return surveyed.isdisjoint(map(id, function.__closure__ or ()))

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        reference = freezer.reference_to(value)
        if reference is not None:
            return reference
        freezer.opaque = True
        # The cells and the function are numbered first, since a cell may lead back to either.
        references = []
        contents = []
        for cell in value.__closure__ or ():
            references.append(freezer.reference_to(cell))
            if references[-1] is None:
                freezer.note(cell)
                contents.append(Variable(cell, "cell_contents").read())
        freezer.note(value)
        code = Keyed((value.__code__, id(value.__globals__)), value)
        defaults = freezer.freeze((value.__defaults__, value.__kwdefaults__))
        return Closure, code, tuple(references), defaults, freezer.freeze_all(contents)

    @staticmethod
    def thaw(thawer: "Thawer", frozen: Any) -> Any:
        _, code, references, defaults, contents = frozen
        cells = []
        new_cells = []
        for reference in references:
            if reference is None:
                new_cells.append(thawer.note(CellType()))
                cells.append(new_cells[-1])
            else:
                cells.append(thawer.thaw(reference))
        like = code.value
        value = thawer.note(FunctionType(like.__code__, like.__globals__, closure=tuple(cells)))
        value.__defaults__, value.__kwdefaults__ = thawer.thaw(defaults)
        for cell, content in zip(new_cells, thawer.thaw_all(contents), strict=True):
            if content is not ABSENT:
                cell.cell_contents = content
        return value
