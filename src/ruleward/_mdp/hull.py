"""The hull of several worlds: at each step nature picks among their rows, or mixes them."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ruleward._arrays import Floats, Indices, Integers, indices, offsets_of, ranges
from ruleward._errors import InputError
from ruleward._mdp.sparse import MDP, Events, LabelledMDP, Starts
from ruleward._mdp.uncertainty import Corners, Intervals
from ruleward._spec.logic.labels import NO_LABELS, Labels

_MOST_INTERVALS = 10  # So many in one choice have up to 5,120 corners.


class Member(NamedTuple):
    """One of the worlds, and for each of its states, (states,), the hull's number for it."""

    model: LabelledMDP
    number: Integers


class _Outcomes(NamedTuple):
    """A member's outcomes in the hull's terms. A row is ``state * n_actions + action``."""

    row: Integers
    successor: Integers
    event: Integers


def hull_of(members: Sequence[Member], n_states: int, name: Callable[[int], str]) -> LabelledMDP:
    """Return the least set of worlds that holds every member. The stepped world is their mean.

    Two outcomes are one if they have the same next state and report the same. A state in which a
    member has no choice takes its rows from the others.

    Args:
        members: The worlds, which have one action space.
        n_states: The number of the hull's states.
        name: Gives a state of the hull as messages show it.
    """
    n_actions = members[0].model.n_actions
    events, event_numbers = _joined_events([each.model.events for each in members])
    listed = list(map(_outcomes, members, event_numbers))
    row, successor, event = map(np.concatenate, zip(*listed, strict=True))

    rows, choice = np.unique(row, return_inverse=True)
    reports, report = np.unique(successor * len(events.reward) + event, return_inverse=True)
    codes, outcome = np.unique(choice * len(reports) + report, return_inverse=True)
    first_outcome = offsets_of(np.bincount(codes // len(reports)))
    ends = np.cumsum([len(each.row) for each in listed])
    placed = np.split(outcome, ends[:-1])  # For each member, where its outcomes lie in the hull.

    stepped = np.concatenate([each.model.mdp.probability for each in members])
    shares = np.bincount(choice, stepped)[codes // len(reports)]
    successor, event = np.divmod(reports[codes % len(reports)], len(events.reward))
    first_choice = offsets_of(np.bincount(rows // n_actions, minlength=n_states))
    mdp = MDP(
        first_choice, first_outcome, indices(successor), np.bincount(outcome, stepped) / shares
    )
    corners = _without_repeats(_corners(members, placed, mdp))
    starts, start_sets = _starts(members, name)
    is_exact = len(corners.first_weight) == len(first_outcome) and start_sets is None
    confidences = [each.model.confidence for each in members if each.model.confidence is not None]
    hull = LabelledMDP(
        mdp,
        n_actions,
        indices(rows % n_actions),
        indices(event),
        events,
        starts,
        uncertainty=None if is_exact and events.unknown is None else corners,
        start_sets=start_sets,
        # The true world is one of the members', and is in the hull whenever it is in that set.
        confidence=min(confidences, default=None),
        noisy_rewards=any(each.model.noisy_rewards for each in members),
        unchosen_rewards=max(each.model.unchosen_rewards for each in members),
        assumes=tuple(dict.fromkeys(text for each in members for text in each.model.assumes)),
    )
    _check_actions(hull, members, name)
    _check_labels(hull, placed, name)
    return hull


def _joined_events(parts: Sequence[Events]) -> tuple[Events, list[Integers]]:
    """Return the distinct events of all `parts`, and for each part where its own lie among them."""
    numbers: dict[tuple[float, bool, int, bool], int] = {}
    label_sets: dict[Labels, int] = {}
    places = []
    for events in parts:
        unknown = events.unknown
        if unknown is None:
            unknown = np.zeros_like(events.ended)
        label = [label_sets.setdefault(each, len(label_sets)) for each in events.label_sets]
        columns = events.reward, events.ended, np.array(label)[events.label], unknown
        reports = zip(*(column.tolist() for column in columns), strict=True)
        places.append(np.array([numbers.setdefault(each, len(numbers)) for each in reports]))
    reward, ended, labels, is_unknown = map(np.array, zip(*numbers, strict=True))
    joined = Events(reward.astype(np.float64), ended, indices(labels), tuple(label_sets))
    if is_unknown.any():
        joined = joined._replace(unknown=is_unknown)
    return joined, places


def _outcomes(member: Member, event_numbers: Integers) -> _Outcomes:
    model, number = member
    row = number[model.mdp.choice_states()] * model.n_actions + model.action
    return _Outcomes(
        row[model.mdp.outcome_choices()], number[model.mdp.successor], event_numbers[model.event]
    )


def _corners(members: Sequence[Member], placed: Sequence[Integers], mdp: MDP) -> Corners:
    """Return every member's corners, spread over the outcomes of the hull's `mdp`."""
    outcome_choice = mdp.outcome_choices()
    own = [_own_corners(each.model) for each in members]
    outcomes = []
    for member, corners, place in zip(members, own, placed, strict=True):
        outcomes.append(place[corners.weight_outcomes(member.model.mdp.first_outcome)])
    outcome = np.concatenate(outcomes)
    sizes = np.concatenate([np.diff(each.first_weight) for each in own])
    choice = outcome_choice[outcome[offsets_of(sizes)[:-1]]]
    order = np.argsort(choice, kind="stable")
    first_weight = offsets_of(np.diff(mdp.first_outcome)[choice[order]])
    begins = np.empty(len(order), np.int64)
    begins[order] = first_weight[:-1]
    at = np.repeat(begins - mdp.first_outcome[choice], sizes) + outcome
    weight = np.bincount(at, np.concatenate([each.weight for each in own]), first_weight[-1])
    return Corners(offsets_of(np.bincount(choice)), first_weight, weight.astype(np.float64))


def _own_corners(model: LabelledMDP) -> Corners:
    """Return a model's sets as corners. An exact model has one for each choice."""
    mdp = model.mdp
    sets = model.uncertainty
    if sets is None:
        return Corners(indices(np.arange(mdp.n_choices + 1)), mdp.first_outcome, mdp.probability)
    if isinstance(sets, Corners):
        return sets
    wide = np.bincount(mdp.outcome_choices(), sets.low < sets.high)
    if wide.max() > _MOST_INTERVALS:
        choice = int(wide.argmax())
        raise InputError(
            f"State {model.name(mdp.choice_states()[choice])}, action {model.action[choice]} has "
            f"{wide.max():.0f} intervals, and a hull can take at most {_MOST_INTERVALS}. Give "
            "one model whose intervals cover all the worlds."
        )
    known: dict[bytes, Floats] = {}  # Many choices have the same intervals.
    found = []
    for ends in np.split(np.stack(sets), mdp.first_outcome[1:-1], axis=1):
        key = ends.tobytes()
        if key not in known:
            known[key] = _vertices(ends[0], ends[1])
        found.append(known[key])
    counts = [len(each) for each in found]
    return Corners(
        offsets_of(counts),
        offsets_of(np.repeat(np.diff(mdp.first_outcome), counts)),
        np.concatenate([each.ravel() for each in found]),
    )


def _vertices(low: Floats, high: Floats) -> Floats:
    """Return the corners of one choice's intervals, (corners, outcomes).

    At a corner, all outcomes but one lie at an end, and that one takes what is left.
    """
    wide = np.flatnonzero(low < high)
    if not len(wide):
        return low[None]
    at_high = np.zeros((2 ** len(wide), len(low)), np.bool_)
    at_high[:, wide] = list(product((False, True), repeat=len(wide)))
    slack = len(low) * 2.0**-50
    found = []
    for free in wide:
        corners = np.where(at_high[~at_high[:, free]], high, low)
        corners[:, free] = 0
        left = 1 - corners.sum(axis=1)
        corners[:, free] = np.clip(left, low[free], high[free])
        corners[left <= low[free] + slack, free] = low[free]  # So that 0 is not left as 1e-17.
        found.append(corners[(left >= low[free] - slack) & (left <= high[free] + slack)])
    return np.unique(np.concatenate(found), axis=0)


def _without_repeats(corners: Corners) -> Corners:
    """Return the same sets, with fewer corners where worlds agree."""
    first = corners.first_weight
    sizes = np.diff(first)
    choice = corners.corner_choices()
    place = np.arange(first[-1]) - np.repeat(first[:-1], sizes)
    # Sorting by any such sum brings equal corners together. Then they are compared in full.
    order = np.lexsort((np.add.reduceat(corners.weight * np.sqrt(place + 2), first[:-1]), choice))
    weight = corners.weight[ranges(first[order], first[order + 1])]
    before = weight[np.arange(len(weight)) - np.repeat(sizes, sizes)]
    kept = np.logical_or.reduceat(weight != before, first[:-1])
    kept[corners.first_corner[:-1]] = True
    return Corners(
        offsets_of(np.bincount(choice[kept])), offsets_of(sizes[kept]), weight[kept.repeat(sizes)]
    )


def _starts(
    members: Sequence[Member], name: Callable[[int], str]
) -> tuple[Starts, Intervals | None]:
    """Return the mean of the members' starts and, if they differ, intervals that hold them all."""
    states = np.unique(np.concatenate([number[model.starts.states] for model, number in members]))
    shape = len(members), len(states) + 1  # The last column is for the starts never seen.
    stepped, low, high = np.zeros((3, *shape))
    labels: dict[int, Labels] = {}
    for at, (model, number) in enumerate(members):
        starts = model.starts
        column = np.append(np.searchsorted(states, number[starts.states]), len(states))
        own = np.append(starts.probability, 0.0)
        sets = model.start_sets or Intervals(own, own)
        for table, values in ((stepped, own), (low, sets.low), (high, sets.high)):
            np.add.at(table[at], column, values)
        reported = starts.labels or (NO_LABELS,) * len(starts.states)
        for state, each in zip(number[starts.states].tolist(), reported, strict=True):
            if labels.setdefault(state, each) != each:
                raise _other_labels(f"A start in state {name(state)}", labels[state], each, at)
    named = tuple(labels[state] for state in states.tolist())
    sets = Intervals(low.min(axis=0), high.max(axis=0))
    if (sets.low == sets.high).all():
        return Starts(indices(states), stepped[0, :-1], named), None
    sets = sets.tightened(offsets_of([len(states) + 1]))
    return Starts(indices(states), stepped.mean(axis=0)[:-1], named), sets


def _check_actions(
    hull: LabelledMDP, members: Sequence[Member], name: Callable[[int], str]
) -> None:
    """Refuse a member that acts in a state, and lacks an action that another has there."""
    reached = np.zeros(hull.n_states, np.bool_)
    reached[hull.mdp.choice_states()[hull.mdp.outcome_choices()[hull.reachable_outcomes]]] = True
    for at, (model, number) in enumerate(members):
        lacks = hull.available[number] & ~model.available & reached[number, None]
        if lacks.any():
            state, action = np.argwhere(lacks)[0]
            raise InputError(
                f"State {name(number[state])} has no action {action} in world {at}, and has it in "
                "another. The worlds of a hull must offer the same actions."
            )


def _check_labels(
    hull: LabelledMDP, placed: Sequence[Integers], name: Callable[[int], str]
) -> None:
    """Refuse worlds that share no labels for one step, or for the arrival in one state."""
    mdp = hull.mdp
    events = hull.events
    counted = hull.reachable_outcomes
    if events.unknown is not None:
        counted = counted & ~events.unknown[hull.event]
    label: Indices = events.label[hull.event]
    # A choice's outcomes are in the order of their next states, so those of one step lie together.
    step = np.cumsum(np.diff([mdp.outcome_choices(), mdp.successor], prepend=-1).any(axis=0))
    for key in (step, mdp.successor.astype(np.int64)):
        labelled = key * len(events.label_sets) + label
        before = np.zeros(len(key), np.bool_)
        for at, place in enumerate(placed):
            earlier = np.flatnonzero(before)
            own = place[counted[place]]
            agreed = key[own[np.isin(labelled[own], labelled[earlier])]]
            differ = own[np.isin(key[own], key[earlier]) & ~np.isin(key[own], agreed)]
            if len(differ):
                ours = differ[0]
                theirs = earlier[key[earlier] == key[ours]][0]
                what = f"A step to state {name(mdp.successor[ours])}"
                sets = events.label_sets
                raise _other_labels(what, sets[label[theirs]], sets[label[ours]], at)
            before[own] = True


def _other_labels(what: str, earlier: Labels, own: Labels, world: int) -> InputError:
    return InputError(
        f"{what} has the labels {sorted(own)} in world {world}, and {sorted(earlier)} in an "
        "earlier one. The worlds of a hull must have the same labels."
    )
