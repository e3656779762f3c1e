"""The machines that a cluster has, and those that it can grow to."""

from collections.abc import Mapping
from pathlib import Path

import ray
import yaml

from relray.cluster.session import is_private

Resources = Mapping[str, float]  # Ray's names: CPU, GPU and memory (bytes)

_NODE_ID = "ray.io/node-id"
_HEAD = "node:__internal_head__"


def live_nodes() -> dict[str, Resources]:
    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}


def head_node() -> tuple[str, Resources]:
    return next(node for node in live_nodes().items() if _HEAD in node[1])


def largest_cluster() -> list[tuple[Resources, int]] | None:
    """Each type of node, with the most there can be of it, if that is known.

    Ray does not tell. `ray up` leaves its configuration on the head, where submitted jobs run.
    """
    head_id, head = head_node()
    if is_private():
        return [(head, 1)]
    launcher_file = Path.home() / "ray_bootstrap_config.yaml"
    if this_node() != head_id or not launcher_file.exists():
        return None
    config = yaml.safe_load(launcher_file.read_bytes())
    types = [
        (kind.get("resources"), min(kind["max_workers"], config["max_workers"]))
        for kind in config.get("available_node_types", {}).values()
        if kind.get("max_workers")
    ]
    return [(head, 1), *types] if types and all(resources for resources, _ in types) else None


def this_node() -> str:
    return ray.get_runtime_context().get_node_id()


def on_node(node_id: str) -> dict[str, str]:
    """A `label_selector` for one node."""
    return {_NODE_ID: node_id}


def off_node(node_id: str) -> dict[str, str]:
    """A `label_selector` for every node but one."""
    return {_NODE_ID: f"!{node_id}"}
