"""Start a private Ray on this machine, or join a cluster, and leave everything as it was.

Ray has no switches for several of these things, so its internals are replaced while it starts.
That is why Ray is pinned to one minor version. A name that has gone raises; it is never skipped.
"""

import os
import secrets
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import DEFAULT, patch

import ray
from ray._private import log, node, ray_constants, utils, worker
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from relray.errors import RelrayError

_PRIVATE_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too: the node's address is 127.0.0.1
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # there is no other node to lose
    # Otherwise Ray's two agents outlive a killed driver by a minute.
    "RAY_enable_pipe_based_agent_to_parent_health_check": "1",
}
_PRIVATE_CONFIG = {
    "enable_metrics_collection": False,  # nothing scrapes a private Ray
    "task_events_report_interval_ms": 0,  # only the dashboard reads these
}


def named_address(address: str | None = None) -> str | None:
    """The cluster that the caller or `RAY_ADDRESS` names, as it does in a submitted job."""
    address = address or os.environ.get("RAY_ADDRESS")
    return None if address in ("", "local") else address


@contextmanager
def connect(address: str | None = None, **local_options: Any) -> Iterator[None]:
    """Use the Ray that is already initialised, or the named cluster, or else a private Ray.

    `local_options`, such as `num_cpus`, go to `ray.init`, and only apply to a private Ray.
    Inside, Ray's logs stay in its log files, and SIGTERM acts like Ctrl-C.
    """
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, RAY_DATA_USAGE_DISABLED="1"))
        stack.enter_context(patch.object(log.PlainRayHandler, "emit", _ignore))
        stack.enter_context(patch.object(worker, "print_to_stdstream", _ignore))
        in_main_thread = threading.current_thread() is threading.main_thread()
        if in_main_thread:
            stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        if not ray.is_initialized():
            quietly = _native_logs_muted()(worker.connect)  # for the driver, and no other process
            stack.enter_context(patch.object(worker, "connect", quietly))
            stack.callback(AuthenticationTokenLoader.instance().reset_cache)
            stack.callback(ray.shutdown, wait_for_processes=True)
            if address := named_address(address):
                _join(address)
            else:
                _start(local_options)
        if in_main_thread:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        yield


def is_private() -> bool:
    """Whether this process started the Ray that it uses, which then is this machine alone."""
    return worker._global_node.is_head()


def _start(options: dict[str, Any]) -> None:
    # A token of its own keeps out this machine's other users, and leaves no file in `~/.ray`.
    os.environ.update(_PRIVATE_ENVIRONMENT, RAY_AUTH_TOKEN=secrets.token_hex(32))
    AuthenticationTokenLoader.instance().reset_cache()
    options.setdefault("num_cpus", _usable_cores())
    with (
        # Under `uv run`, Ray would pack up the working folder, photos and all, for its workers.
        patch.multiple(
            ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False
        ),
        # Without a dashboard, the API server only reports usage and asks the cloud metadata
        # addresses who it is. The two monitors serve an autoscaler and `log_to_driver`.
        patch.multiple(
            node.Node, start_api_server=DEFAULT, start_monitor=DEFAULT, start_log_monitor=DEFAULT
        ),
    ):
        ray.init(
            "local",
            include_dashboard=False,
            log_to_driver=False,
            _system_config=dict(_PRIVATE_CONFIG),
            **options,
        )


def _join(address: str) -> None:
    if "://" in address:
        raise RelrayError(
            f"{address} is not a Ray head's HOST:PORT. From outside the cluster, submit the job: "
            "ray job submit --working-dir . -- python jobs/process.py SOURCE OUTPUT"
        )
    try:
        if address != "auto":  # Ray itself would keep trying for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, log_to_driver=False)
    except (OSError, ValueError, OverflowError, ray.exceptions.AuthenticationError) as error:
        raise RelrayError(
            f"Cannot join the Ray cluster at {address} ({error}): "
            "check its HOST:PORT and its token, or name no address to run on this machine."
        ) from error


def _usable_cores() -> int:
    """Ray knows a container's quota, but not the cores that `taskset` or Slurm allows."""
    cores = max(1, int(utils.get_num_cpus(override_docker_cpu_warning=True)))
    if hasattr(os, "sched_getaffinity"):
        return min(cores, len(os.sched_getaffinity(0)))
    return cores


@contextmanager
def _native_logs_muted() -> Iterator[None]:
    """Ray's C++ copies errors to stderr. Its level is read once, and that too it says on stderr."""
    level = os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal")
    stderr = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        with patch.dict(os.environ, RAY_BACKEND_LOG_LEVEL=level):
            yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def _ignore(*_: Any, **__: Any) -> None:
    pass
