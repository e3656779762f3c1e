"""Ray Data without the three actors that only serve a cluster.

They gather figures for the dashboard, follow actors from node to node, and ask for more nodes. On
a Ray of relray's own they have nothing to do, yet each is a process that wakes every 10 ms.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import ray
from ray.data import ExecutionResources
from ray.data._internal import stats
from ray.data._internal.cluster_autoscaler import ClusterAutoscaler
from ray.data._internal.execution import streaming_executor
from ray.data._internal.execution.operators import actor_pool_map_operator


class _ThisMachine(ClusterAutoscaler):
    def __init__(self, *_: Any, **__: Any) -> None:
        self._resources = ExecutionResources.from_resource_dict(ray.cluster_resources())

    def get_total_resources(self) -> ExecutionResources:
        return self._resources

    def try_trigger_scaling(self) -> None:
        pass

    def on_executor_shutdown(self) -> None:
        pass


class _NoTracker:
    """Stands in for an actor's handle, through which each worker says where it is."""

    @property
    def update_actor_location(self) -> "_NoTracker":
        return self

    def remote(self, *_: Any) -> None:
        pass


@contextmanager
def without_cluster_services() -> Iterator[None]:
    """For the datasets that are made and run inside."""
    with (
        patch.object(streaming_executor, "create_cluster_autoscaler", _ThisMachine),
        patch.multiple(
            actor_pool_map_operator,
            get_or_create_actor_location_tracker=_NoTracker,
            get_actor_locations=dict.fromkeys,
        ),
        patch.multiple(
            stats._StatsManager,
            register_dataset_to_stats_actor=lambda *_, **__: None,
            update_execution_metrics=lambda *_, **__: None,
        ),
    ):
        yield
