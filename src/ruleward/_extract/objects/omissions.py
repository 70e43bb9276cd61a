"""What is left out of a variable's frozen value, for as long as no step can tell."""

from collections.abc import Callable, Hashable


class Omissions:
    """Two things that would make states differ to no purpose. Exploring finds if they matter.

    Attributes:
        default_entries: Whether to leave out the entries of a `defaultdict` that equal its default.
        pictures: Whether to leave out surfaces, fonts and the like.
        has_pictures: Whether one of those has been left out.
        defaults: The frozen value that each default factory gave when it was first met.
        interrupt: What ends the search that is under way, if one is.
    """

    def __init__(self) -> None:
        self.default_entries = True
        self.pictures = True
        self.has_pictures = False
        self.defaults: dict[Hashable, Hashable] = {}
        self.interrupt: Callable[[], None] | None = None

    def keep_default_entries(self) -> None:
        """Note that the code can tell. Once the search is over, its states keep their form."""
        if self.interrupt is not None:
            self.default_entries = False
            self.interrupt()
