"""Comparing what two vector environments return."""

import numpy as np
from gymnasium.utils.env_checker import data_equivalence


def same(ours, theirs):
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        for key in ours:
            same(ours[key], theirs[key])
    elif getattr(ours, "dtype", None) == np.dtype(object) or isinstance(ours, tuple):
        for one, other in zip(ours, theirs, strict=True):
            same(one, other)
    elif isinstance(ours, np.generic):
        assert ours == theirs
    else:
        assert data_equivalence(ours, theirs, exact=True), (ours, theirs)
