import ipaddress
import os
import signal
import socket

import psutil
import pytest
import ray

from relray.cluster.session import connect, is_private
from relray.errors import RelrayError


def test_a_private_ray_is_on_loopback_quiet_and_leaves_nothing_behind(capfd, monkeypatch):
    # The harness has Ray on loopback already; a user's environment does not.
    monkeypatch.delenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")
    monkeypatch.delenv("RAY_USAGE_STATS_ENABLED")
    before = dict(os.environ), signal.getsignal(signal.SIGTERM)
    others = set(psutil.Process().children(recursive=True))
    with connect(num_cpus=1):
        with connect("ignored:1"):
            names = ["HOME", "RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]
            seen = ray.get(ray.remote(lambda: [os.environ[name] for name in names]).remote())
        assert seen == [os.environ["HOME"], "0", "0"]
        assert ray.is_initialized() and is_private()
        with pytest.raises(ray.exceptions.WorkerCrashedError):
            ray.get(ray.remote(max_retries=0)(lambda: os._exit(1)).remote())
        started = [p for p in set(psutil.Process().children(recursive=True)) - others if alive(p)]
        # The API server is the process that would report usage and ask for cloud metadata.
        assert not any("dashboard.py" in " ".join(process.cmdline()) for process in started)
        ends = [e for p in started for c in p.net_connections() for e in (c.laddr, c.raddr) if e]
        assert ends and all(
            ipaddress.ip_address(e.ip.removeprefix("::ffff:")).is_loopback for e in ends
        )
    assert not ray.is_initialized()
    assert (dict(os.environ), signal.getsignal(signal.SIGTERM)) == before
    psutil.wait_procs(started, timeout=30)
    assert not any(map(alive, started))
    assert capfd.readouterr() == ("", "")


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_an_address_where_nothing_listens_is_refused():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        port = unheard.getsockname()[1]
        for address, remedy in [
            (f"127.0.0.1:{port}", "check its HOST:PORT"),
            ("127.0.0.1:port", "check its HOST:PORT"),
            (f"http://127.0.0.1:{port}", "ray job submit"),
        ]:
            with pytest.raises(RelrayError, match=remedy), connect(address):
                pass
