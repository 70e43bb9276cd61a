"""The mark of our own objects that real steps change."""


class Restorable:
    """Holds state that a trial of the environment must put back. See `walking.py`."""
