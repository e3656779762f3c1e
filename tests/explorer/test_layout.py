from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from relray.explorer.layout import MOST_EDGES, lay_out
from relray.explorer.scenes import Scene


@given(
    st.lists(st.text("abc ", min_size=1, max_size=40), min_size=8, max_size=12),
    st.lists(
        st.tuples(st.integers(0, 7), st.integers(0, 7)).filter(lambda p: p[0] != p[1]), max_size=30
    ),
)
def test_pills_never_overlap_and_arrows_join_them(names, pairs):
    objects = [{"object_id": n, "name": name, "colour": "red"} for n, name in enumerate(names)]
    edges = [{"subject_id": s, "object_id": o, "predicate": names[s]} for s, o in pairs]
    graph = lay_out(Scene({}, objects, edges))
    assert len(graph.nodes) == len(names) + min(len(pairs), MOST_EDGES)
    for a, b in combinations(graph.nodes, 2):
        assert abs(a.x - b.x) >= (a.width + b.width) / 2 or abs(a.y - b.y) >= a.height
    for node in graph.nodes:
        assert node.width / 2 <= node.x <= graph.width - node.width / 2
        assert node.height / 2 <= node.y <= graph.height - node.height / 2
    nodes = {node.object_id: node for node in graph.nodes}
    for arrow, (subject, target) in zip(graph.arrows, pairs, strict=False):
        assert arrow.line[0] == (nodes[subject].x, nodes[subject].y)
        from_centre = np.abs(np.subtract(arrow.head[0], (nodes[target].x, nodes[target].y)))
        assert abs((from_centre - (nodes[target].width / 2, nodes[target].height / 2)).max()) < 2
