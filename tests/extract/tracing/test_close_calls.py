import numpy as np

from ruleward._extract.tracing.close_calls import wary_step
from ruleward._extract.tracing.expression_graph import Graph
from ruleward._extract.tracing.kernel_source import LABELS, UNTRACED, Program


def test_only_a_step_that_a_last_bit_could_decide_is_refused():
    graph = Graph()
    inputs = [graph.leaf("state", at) for at in range(5)]
    rounded = [graph.make("multiply", each, graph.one) for each in inputs]
    two = graph.constant(2)
    truths = [
        graph.make("less", rounded[0], two),
        graph.make("less", inputs[4], two),  # An input is exact.
        graph.make("not_equal", rounded[4], rounded[4]),
    ]
    obs = [
        graph.make("floor", rounded[1]),
        graph.make("remainder", rounded[2], two),
        graph.make("sign", rounded[3]),
        graph.select(graph.either(truths), graph.one, graph.zero),
    ]
    reward = graph.make("floor", rounded[4])  # It decides nothing.
    step = wary_step(Program([], obs, [reward, *[graph.zero] * 4], graph.false))

    def refused(place, number):
        state = np.full(5, 1.3)
        state[place] = number
        out = np.zeros(5)
        step(state, np.zeros(1), np.ones(4, np.uint64), np.zeros(4), out)
        return out[LABELS] == UNTRACED

    for place, edge in enumerate([2, 3, 4, 0]):
        for offset in -1e-7, 0, 1e-7:
            assert refused(place, edge + offset)
        for offset in -0.01, 0.01:
            assert not refused(place, edge + offset)
    assert not refused(4, 2)
