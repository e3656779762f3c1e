"""Where a scene graph's pills and lines go. The page and `relray show` both draw from this.

Objects and predicates are all nodes, as in Visual Genome's figures, so no label lies on another.
Lengths are in pixels, for text 13 pixels high.
"""

from dataclasses import dataclass

import numpy as np

from relray.explorer.scenes import Scene

WIDTH = 440  # groups of joined nodes flow in rows this wide, or as wide as the widest group
MOST_EDGES = 24  # more cannot be read; the best are kept
MOST_LOOSE_OBJECTS = 24
LONGEST_TEXT = 26  # characters
PILL_HEIGHT = 26
STEP = np.array([104.0, 54.0])  # from a node to its neighbour: pills are wider than they are high
GAP = 12
ARROWHEAD = 7

Point = tuple[float, float]


@dataclass
class Node:
    text: str
    object_id: int | None = None  # an object has this and a colour
    colour: str | None = None
    edge: int | None = None  # a predicate has its place in the scene's relationships
    x: float = 0  # of its centre
    y: float = 0
    width: float = 0
    height: float = PILL_HEIGHT

    def __post_init__(self) -> None:
        if len(self.text) > LONGEST_TEXT:
            self.text = self.text[: LONGEST_TEXT - 3] + "..."
        self.width = 7.0 * len(self.text) + (14 if self.colour is None else 22)


@dataclass
class Arrow:
    edge: int
    line: list[Point]  # from the subject, through the predicate, to the object
    head: list[Point]  # a triangle


@dataclass
class Graph:
    width: float
    height: float
    nodes: list[Node]
    arrows: list[Arrow]


def lay_out(scene: Scene) -> Graph:
    edges = scene.relationships[:MOST_EDGES]
    joined = {edge[end] for edge in edges for end in ("subject_id", "object_id")}
    objects = [row for row in scene.objects if row["object_id"] in joined]
    objects += [row for row in scene.objects if row["object_id"] not in joined][:MOST_LOOSE_OBJECTS]
    nodes = [Node(row["name"], row["object_id"], row["colour"]) for row in objects]
    number = {node.object_id: place for place, node in enumerate(nodes)}
    paths = []  # for each edge, its three nodes
    for place, edge in enumerate(edges):
        paths.append((number[edge["subject_id"]], len(nodes), number[edge["object_id"]]))
        nodes.append(Node(edge["predicate"], edge=place))

    hops = _hops(len(nodes), paths)
    sizes = np.array([(node.width, node.height) for node in nodes])
    groups = list(dict.fromkeys(tuple(np.flatnonzero(np.isfinite(row)).tolist()) for row in hops))
    centres = np.zeros((len(nodes), 2))
    for group in map(list, groups):
        own = [[group.index(node) for node in path] for path in paths if path[0] in group]
        centres[group] = _arrange(hops[np.ix_(group, group)], sizes[group], own)
    width, height = _flow(centres, sizes, list(map(list, groups)))
    for node, (x, y) in zip(nodes, centres.tolist(), strict=True):
        node.x, node.y = x, y
    arrows = [_arrow(edge, centres[list(path)], sizes[path[2]]) for edge, path in enumerate(paths)]
    return Graph(width, height, nodes, arrows)


def _hops(count: int, paths: list[tuple[int, int, int]]) -> np.ndarray:
    """[nodes, nodes]: the length of the shortest way between each two (Floyd and Warshall)."""
    hops = np.where(np.eye(count), 0, np.inf)
    for subject, predicate, target in paths:
        hops[predicate, [subject, target]] = hops[[subject, target], predicate] = 1
    for via in range(count):
        hops = np.minimum(hops, hops[:, [via]] + hops[[via]])
    return hops


def _arrange(hops: np.ndarray, sizes: np.ndarray, paths: list[list[int]]) -> np.ndarray:
    """[nodes, 2]: the centres of one group, whose distances follow `hops` as well as they can."""
    if not paths:
        return np.zeros((1, 2))
    points = _least_stress(hops)
    points = points @ np.linalg.svd(points)[2].T  # the longer way across
    if np.ptp(points[:, 0]) * STEP[0] + sizes[:, 0].max() > WIDTH:
        points = points[:, ::-1]
    forward = sum(points[target] - points[subject] for subject, _, target in paths)
    return _separated(points * np.where(np.less(forward, 0), -1, 1) * STEP, sizes + GAP)


def _least_stress(hops: np.ndarray) -> np.ndarray:
    """Stress majorisation (Gansner, Koren and North, 2004): the best of a few seeded starts."""
    weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    solve = np.linalg.pinv(np.diag(weights.sum(1)) - weights, hermitian=True, rcond=1e-9)
    points = np.random.default_rng(0).normal(size=(6, len(hops), 2))  # [starts, nodes, 2]
    for _ in range(120):
        offsets = points[:, :, None] - points[:, None]
        distances = np.hypot(offsets[..., 0], offsets[..., 1]).clip(min=1e-9)
        points = solve @ np.einsum("sij,sijk->sik", weights * hops / distances, offsets)
    return points[(weights * (distances - hops) ** 2).sum((1, 2)).argmin()]


def _separated(centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Pushes overlapping rectangles apart, each pair along the axis that needs the least."""
    reach = (sizes[:, None] + sizes) / 2
    for attempt in range(400):
        offsets = centres[:, None] - centres
        overlap = reach - np.abs(offsets)
        touching = (overlap > 0).all(-1) & ~np.eye(len(centres), dtype=bool)
        if not touching.any():
            break
        axis = np.eye(2)[overlap.argmin(-1)]
        push = touching[..., None] * axis * np.sign(offsets) * (overlap / 2 + 0.5)
        centres = (centres + push.sum(1)) * (1.02 if attempt > 40 else 1)  # a jam needs room
    return centres


def _flow(centres: np.ndarray, sizes: np.ndarray, groups: list[list[int]]) -> Point:
    """Moves the groups into centred rows, like words. Gives the width and height of the whole."""
    extents = []
    for group in groups:
        centres[group] -= (centres[group] - sizes[group] / 2).min(0)
        margin = GAP * (2 if len(group) > 1 else 0.7)
        centres[group] += margin / 2
        extents.append((centres[group] + sizes[group] / 2).max(0) + margin / 2)
    width, top = max([WIDTH, *(extent[0] for extent in extents)]), 0.0
    rows: list[list[int]] = []
    for number, extent in enumerate(extents):
        fits = rows and sum(extents[n][0] for n in rows[-1]) + extent[0] <= width
        if not fits or (len(groups[rows[-1][0]]) > 1) != (len(groups[number]) > 1):
            rows.append([])
        rows[-1].append(number)
    for row in rows:
        left = (width - sum(extents[n][0] for n in row)) / 2
        height = max(extents[n][1] for n in row)
        for number in row:
            centres[groups[number]] += left, top + (height - extents[number][1]) / 2
            left += extents[number][0]
        top += height
    return float(width), float(top)


def _arrow(edge: int, centres: np.ndarray, target_size: np.ndarray) -> Arrow:
    subject, predicate, target = centres
    back = (predicate - target) / np.linalg.norm(predicate - target)
    tip = target + back * ((target_size / 2 + 1) / np.abs(back).clip(min=1e-9)).min()
    base, across = tip + back * ARROWHEAD, back[::-1] * (1, -1) * ARROWHEAD * 0.55
    line, head = np.array([subject, predicate, base]), np.array([tip, base + across, base - across])
    return Arrow(edge, list(map(tuple, line.tolist())), list(map(tuple, head.tolist())))
