"""What a listing leaves to do. The images already done are held as sorted arrays, 32 bytes each."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from relray.storage.error_kinds import PASSING
from relray.storage.uris import image_id
from relray.tables.keys import KEY, find, keys_in, keys_of, sorted_keys
from relray.tables.parquet import DamagedFileError, read_rows
from relray.tables.snapshot import Snapshot
from relray.tables.state import FORGOTTEN, Part

MAX_ATTEMPTS = 4  # a passing failure is tried again on three later runs

_KNOWN = np.dtype(
    [
        ("version", np.int64),  # its hash
        ("part", np.int32),
        ("attempts", np.int16),  # 0 for an image in `images`
        ("retry", bool),
        ("unlisted", bool),  # this source brought it, and has not listed it so far
    ]
)


class Plan:
    """Sorts a source's listing into new, changed, retried, skipped and forgotten images."""

    def __init__(self, snapshot: Snapshot, source: str, *, retry_failed: bool = False) -> None:
        self.counts = Counter(new=0, changed=0, retried=0, skipped=0, forgotten=0)
        self._parts = snapshot.parts
        self._forgotten = forgotten_keys(snapshot)
        self._keys, self._known = _load(snapshot, source, retry_failed)
        self.held = int(self._known["unlisted"].sum())  # how many images this source had brought

    def select(self, listing: pa.Table) -> pa.Table:
        """The rows to process, with a column `attempts`: the failures of that version so far."""
        keys = keys_of([image_id(uri) for uri in listing["uri"].to_pylist()])
        found, places = find(keys, self._keys)
        self._known["unlisted"][places] = False
        unchanged, known = self._recall(keys, listing)
        forgotten, _ = find(keys, self._forgotten)
        outcomes = {
            "new": ~found & ~forgotten,
            "changed": found & ~unchanged,
            "retried": known["retry"],
            "skipped": unchanged & ~known["retry"],
            "forgotten": ~found & forgotten,
        }
        self.counts.update({name: int(mask.sum()) for name, mask in outcomes.items()})
        selected = outcomes["new"] | outcomes["changed"] | outcomes["retried"]
        attempts = pa.array(known["attempts"], pa.int32())
        return listing.append_column("attempts", attempts).filter(selected)

    def departed(self) -> np.ndarray:
        """The keys of this source's images that `select` never saw."""
        return self._keys[self._known["unlisted"]]

    def attempts(self, rows: pa.Table) -> np.ndarray:
        """How often each `image_id` had failed at this `version` before the plan was made."""
        return self._recall(keys_in(rows), rows)[1]["attempts"]

    def parts_holding(self, keys: np.ndarray) -> list[Part]:
        """The parts that held any of these images when the plan was made."""
        _, places = find(keys, self._keys)
        return [self._parts[number] for number in np.unique(self._known["part"][places])]

    def _recall(self, keys: np.ndarray, rows: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """Which images are known at their row's version, and what of them; zeros for the rest."""
        found, places = find(keys, self._keys)
        known = np.zeros(len(keys), _KNOWN)
        known[found] = self._known[places]
        versions = _version_hashes(rows)
        # No version: it could not be looked at. An unmounted disk must not undo good results.
        kept = (versions == hash("")) & (known["attempts"] == 0)
        unchanged = found & ((known["version"] == versions) | kept)
        known[~unchanged] = 0
        return unchanged, known


def _load(snapshot: Snapshot, source: str, retry_failed: bool) -> tuple[np.ndarray, np.ndarray]:
    count = snapshot.rows("images") + snapshot.rows("errors")
    keys, known = np.empty(count, KEY), np.zeros(count, _KNOWN)
    end = 0
    for number, part in enumerate(snapshot.parts):
        failures = ["kind", "attempts"] if part.roster == "errors" else []
        rows = snapshot.read_part(part, part.roster, ["image_id", "version", "source", *failures])
        if len(rows) != part.rows[part.roster]:
            uri = f"{snapshot.folder.uri}/{part.file(part.roster)}"
            raise DamagedFileError(uri, "is not as relray wrote it")
        start, end = end, end + len(rows)
        keys[start:end], batch = keys_in(rows), known[start:end]
        batch["version"], batch["part"] = _version_hashes(rows), number
        batch["unlisted"] = pc.equal(rows["source"], source)
        if failures:
            batch["attempts"] = np.minimum(rows["attempts"], np.iinfo(np.int16).max - 1)
            passing = np.isin(rows["kind"], list(PASSING))
            batch["retry"] = retry_failed | passing & (batch["attempts"] < MAX_ATTEMPTS)
    order = np.argsort(keys)
    keys = keys[order]
    return keys, known[order]


def _version_hashes(rows: pa.Table) -> np.ndarray:
    # Python's hash differs between processes, and these never leave this one.
    return np.fromiter(map(hash, rows["version"].to_pylist()), np.int64, len(rows))


def forgotten_keys(snapshot: Snapshot) -> np.ndarray:
    """The images that no run may bring back, sorted."""
    folder = snapshot.folder.child(FORGOTTEN)
    return sorted_keys(
        [
            np.array(rows["key"].to_pylist(), KEY)
            for name in folder.names()
            if name.endswith(".parquet")
            for rows in read_rows(folder, name)
        ]
    )
