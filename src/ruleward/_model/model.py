"""Opening a `Model` pickled by 0.1.0."""

from typing import Any

import numpy as np

from ruleward._envs import model
from ruleward._mdp.sparse import MDP, LabelledMDP


class Model:
    """Turns into today's `Model` as it is unpickled."""

    def __setstate__(self, saved: dict[str, Any]) -> None:
        n_actions, offsets, probability, successor, event = saved["_outcomes"]
        first_choice = np.arange(0, len(offsets), n_actions, dtype=np.int32)
        mdp = MDP(first_choice, offsets, successor, probability)
        arrays = LabelledMDP.with_all_actions(mdp, event, saved["_events"], saved["_starts"])
        vars(self).update(vars(model.Model(arrays)))
        self.__class__ = model.Model  # type: ignore[assignment]
