"""A lease on S3: the holder's name and heartbeat live in the document that they guard.

Every replacement is conditional on the ETag that the holder last saw, so a writer that was
taken for dead and wakes up again can record nothing.
"""

import json
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress

from relray.errors import RelrayError
from relray.storage import s3
from relray.storage.lease import Document, busy
from relray.storage.s3_folder import S3Folder

HEARTBEAT_SECONDS = 2.0
BEATS_TO_MISS = 6  # after which a holder is taken for dead
_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict")


class S3Lease:
    def __init__(
        self, folder: S3Folder, name: str, first: Document, notify: Callable[[str], object]
    ) -> None:
        self._folder, self._name = folder, name
        self._holder, self._beat = uuid.uuid4().hex, 0
        self._turn, self._released = threading.Lock(), threading.Event()
        found, self._etag = self._await_vacancy(notify)
        self.document = {key: value for key, value in (found or first).items() if key != "lease"}
        if not self._put():
            raise busy(folder)
        threading.Thread(target=self._keep_alive, name="relray-lease", daemon=True).start()

    def record(self, document: Document) -> None:
        with self._turn:
            # Set first: a request that seems to fail may have landed, and no beat may undo it.
            self.document = document
            if not self._put():
                raise RelrayError(
                    f"Another relray command took over {self._folder.uri} while this one was out "
                    "of touch: let it end, then run this command again."
                )

    def release(self) -> None:
        self._released.set()
        with self._turn, suppress(RelrayError):  # a lease left behind expires
            self._put()

    def _await_vacancy(self, notify: Callable[[str], object]) -> tuple[Document, str | None]:
        document, etag = self._get()
        for quarter_beat in range(4 * BEATS_TO_MISS):
            if "lease" not in document:
                break
            if quarter_beat == 6:
                notify(f"The last writer of {self._folder.uri} is silent: waiting to take over.")
            time.sleep(HEARTBEAT_SECONDS / 4)
            before, (document, etag) = etag, self._get()
            if etag != before and "lease" in document:
                raise busy(self._folder)
        return document, etag

    def _keep_alive(self) -> None:
        while not self._released.wait(HEARTBEAT_SECONDS):
            with self._turn, suppress(RelrayError):  # the store may come back
                if self._released.is_set() or not self._put():
                    return

    def _get(self) -> tuple[Document, str | None]:
        try:
            data, etag = self._folder.read_tagged(self._name)
        except FileNotFoundError:
            return {}, None
        return json.loads(data), etag

    def _put(self) -> bool:
        """Stores the document. False if it has become someone else's."""
        self._beat += 1
        held = not self._released.is_set()
        lease = {"lease": {"holder": self._holder, "beat": self._beat}} if held else {}
        body = json.dumps(self.document | lease).encode()
        client = s3.client(None if held else min(s3.patience(), s3.FIRST_CONTACT))
        for _ in range(3):
            condition = {"IfMatch": self._etag} if self._etag else {"IfNoneMatch": "*"}
            with s3.explained(self._folder.uri, "write"):
                try:
                    address = self._folder.address(self._name)
                    self._etag = client.put_object(**address, Body=body, **condition)["ETag"]
                    return True
                except s3.FAILURES as error:
                    if s3.error_code(error) not in _LOST_RACE:
                        raise
            # A request whose answer was lost is sent again, and then loses the race to itself.
            found, etag = self._get()
            if found.get("lease", {}).get("holder") != self._holder:
                break
            self._etag = etag
        return False
