"""The images that are still to do, listed in the background while earlier ones are processed."""

import threading
from collections import deque
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

MOST_AHEAD = 1_000_000  # images: about 200 MB. Up to this many, the progress bar knows its total.


class Backlog:
    def __init__(self, batches: Iterator[pa.Table]) -> None:
        self.found = 0  # images listed so far
        self.taken = 0
        self.complete = False  # whether `found` is final
        self._waiting: deque[pa.Table] = deque()
        self._error: BaseException | None = None
        self._closed = False
        self._change = threading.Condition()
        threading.Thread(target=self._list, args=[batches], name="list", daemon=True).start()

    def __len__(self) -> int:
        return self.found - self.taken

    @property
    def total(self) -> int | None:
        return self.found if self.complete else None

    def first_uri(self) -> str | None:
        """Waits for the first image to do. None if the listing ends without one."""
        with self._change:
            self._change.wait_for(lambda: self._waiting or self.complete or self._error)
            if self._error:
                raise self._error
            return self._waiting[0]["uri"][0].as_py() if self._waiting else None

    def take(self, images: int, file_bytes: int) -> pa.Table | None:
        """The next images within both limits, and at least one. None if there is none just now."""
        with self._change:
            if self._error:
                raise self._error
            if not self._waiting:
                return None
            batch = self._waiting.popleft()
            sizes = pc.cumulative_sum(batch["size_bytes"][:images].fill_null(0))
            count = max(1, pc.sum(pc.less_equal(sizes, file_bytes)).as_py())
            if count < len(batch):
                self._waiting.appendleft(batch[count:])
            self.taken += count
            self._change.notify_all()
            return batch[:count]

    def close(self) -> None:
        with self._change:
            self._closed = True
            self._change.notify_all()

    def _list(self, batches: Iterator[pa.Table]) -> None:
        try:
            for batch in batches:
                with self._change:
                    if len(batch):
                        self._waiting.append(batch)
                        self.found += len(batch)
                        self._change.notify_all()
                    self._change.wait_for(lambda: len(self) < MOST_AHEAD or self._closed)
                    if self._closed:
                        return
            self.complete = True
        except BaseException as error:
            self._error = error
        with self._change:
            self._change.notify_all()
