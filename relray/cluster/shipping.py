"""Brings a folder of the driver's to the nodes that need it: once a node, through Ray itself.

Workers then need no shared disk, no model hub and no access to where the folder came from.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import ray

from relray.cache import cached_folder
from relray.cluster.nodes import on_node, this_node


@dataclass(frozen=True)
class Parcel:
    node_id: str
    folder: Path
    names: tuple[str, ...]
    key: str

    @classmethod
    def of(cls, folder: Path) -> "Parcel":
        """The files at the top of `folder`, which stay where they are until a node asks."""
        files = sorted(path for path in folder.iterdir() if path.is_file())
        stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
        key = hashlib.sha256(repr(stamps).encode()).hexdigest()[:32]
        return cls(this_node(), folder, tuple(path.name for path in files), key)

    def unpack(self) -> Path:
        """The folder on this node. Of a node's workers, the first fetches it and the rest wait."""
        if this_node() == self.node_id:
            return self.folder
        return cached_folder(f"shipped/{self.key}", self._fetch)

    def _fetch(self, destination: Path) -> None:
        read = _read.options(label_selector=on_node(self.node_id))
        for name in self.names:
            (destination / name).write_bytes(ray.get(read.remote(self.folder / name)))


@ray.remote(num_cpus=0)
def _read(path: Path) -> bytes:
    return path.read_bytes()
