"""An output, to read. This takes no lock and writes nothing, so it works during a run."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from relray.cache import cache_root
from relray.errors import RelrayError
from relray.storage.folder import open_folder
from relray.tables.snapshot import Snapshot
from relray.tables.state import MODELS, RUNS, SETTINGS, State, read_state, staged

T = TypeVar("T")
READ_ATTEMPTS = 10


class Output:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.folder = open_folder(location)
        self.uri = self.folder.uri
        self.models = self.folder.child(MODELS)
        self._latest = Snapshot(self.folder, [])

    @property
    def cache(self) -> Path:
        """Where this machine keeps what it derives from the output. `forget` deletes it."""
        place = os.path.realpath(self.uri) if self.uri.startswith("/") else self.uri
        return cache_root() / "outputs" / hashlib.sha256(os.fsencode(place)).hexdigest()[:32]

    def stored(self) -> dict[str, Any] | None:
        """Its `settings` and `models`. None until a run has chosen them."""
        return json.loads(self.folder.read(SETTINGS)) if self.folder.exists(SETTINGS) else None

    def runs(self, last: int | None = None) -> list[dict[str, Any]]:
        """The records of its runs, oldest first."""
        records = self.folder.child(RUNS)
        names = sorted(name for name in records.names() if name.endswith(".json"))
        return [json.loads(records.read(name)) for name in names[-last if last else 0 :]]

    def state(self, missing_ok: bool = False) -> State:
        state = read_state(self.folder)
        if state is None and not missing_ok:
            raise RelrayError(f"{self.uri} is not a relray output: name the OUTPUT of a run.")
        return state or State()

    def snapshot(self, missing_ok: bool = False) -> Snapshot:
        """The latest commit: the same object for as long as nothing has changed."""
        state, latest = self.state(missing_ok), self._latest
        unpublished = {file for file in state.publish if self.folder.exists(staged(file))}
        if (state.parts, unpublished) != (latest.parts, latest.unpublished):
            self._latest = latest = Snapshot(self.folder, state.parts, unpublished)
        return latest

    def read(self, function: Callable[[Snapshot], T]) -> T:
        """`function` of the latest snapshot, begun again if a writer takes files from under it."""
        import duckdb

        snapshot = self.snapshot()
        for _ in range(READ_ATTEMPTS):
            try:
                return function(snapshot)
            except (duckdb.Error, RelrayError, OSError) as error:
                failed, snapshot = snapshot, self.snapshot()
                if not failed.files() <= snapshot.files():
                    continue
                if not isinstance(error, duckdb.Error):
                    raise
                # What follows the blank line points at the query, and needs lines of its own.
                raise RelrayError(" ".join(str(error).partition("\n\n")[0].split())) from error
        raise RelrayError(f"{self.uri} keeps being rewritten: try again when its writer has ended.")
