"""Connects the workers. Ray's own set-up listens on every interface, even for a single worker."""

import os
import socket
from datetime import timedelta

import ray
import ray.train
import torch
import torch.distributed as dist
from ray.train.collective import broadcast_from_rank_zero

from relray.training.ranks import talking_to_peers

TIMEOUT = timedelta(hours=2)  # the others wait this long while the first worker validates


def join_process_group(device: torch.device) -> None:
    """Meet the other workers, at the address that Ray has for the first one's node."""
    context = ray.train.get_context()
    rank, workers = context.get_world_rank(), context.get_world_size()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if workers == 1:
        return
    host, port, listener = ray.util.get_node_ip_address(), 0, None
    if host == "127.0.0.1":
        for library in ("GLOO", "NCCL"):
            os.environ.setdefault(f"{library}_SOCKET_IFNAME", socket.if_indextoname(1))
    if rank == 0:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        server = socket.create_server((host, 0), family=family)
        port, listener = server.getsockname()[1], server.detach()
    host, port = broadcast_from_rank_zero((host, port))
    with talking_to_peers():
        store = dist.TCPStore(host, port, workers, is_master=rank == 0, master_listen_fd=listener)
        backend = "nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(
            backend, store=store, rank=rank, world_size=workers, timeout=TIMEOUT
        )
