"""The stored format: where an output keeps what, and the one document that says what it holds."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from relray.errors import RelrayError
from relray.storage.folder import Folder

FORMAT = 1
PRIVATE = "_relray"
STATE = f"{PRIVATE}/state.json"
SETTINGS = f"{PRIVATE}/settings.json"
MODELS = f"{PRIVATE}/models"
RUNS = f"{PRIVATE}/runs"
FORGOTTEN = f"{PRIVATE}/forgotten"
STAGING = f"{PRIVATE}/staging"


def blank_file(table: str) -> str:
    """A table's file of no rows. It is always there, so that a glob never fails."""
    return f"{table}/relray-schema.parquet"


def staged(file: str) -> str:
    """Where a file waits to be published, under a name that no `**/*.parquet` matches."""
    return f"{STAGING}/{file.replace('/', '-')}.staged"


@dataclass(frozen=True)
class Part:
    """All the rows of some images: a file of one name in each table where they have any.

    A part never changes and its name is never reused. Errors have parts of their own, so that
    retrying one rewrites no results.
    """

    name: str
    rows: dict[str, int] = field(compare=False)  # table -> count, never 0
    loose: bool = field(compare=False)  # not yet through the merge that ends a run

    @property
    def roster(self) -> str:
        """The table with one row for each of its images."""
        return "errors" if "errors" in self.rows else "images"

    def file(self, table: str) -> str:
        return f"{table}/{self.name}.parquet"

    @property
    def files(self) -> list[str]:
        return [self.file(table) for table in self.rows]


@dataclass(frozen=True)
class State:
    """The committed parts, and the intent: what is left to do for the folders to match them."""

    parts: list[Part] = field(default_factory=list)
    withdraw: list[str] = field(default_factory=list)  # files to delete, in this order
    publish: list[str] = field(default_factory=list)  # then staged files to move, in this order

    @property
    def unfinished(self) -> bool:
        return bool(self.withdraw or self.publish)

    def document(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}

    @classmethod
    def parse(cls, document: dict[str, Any], uri: str) -> "State":
        if document["format"] > FORMAT:
            raise RelrayError(
                f"{uri} is in format {document['format']}, from a newer relray: upgrade relray."
            )
        parts = [Part(part["name"], part["rows"], part["loose"]) for part in document["parts"]]
        return cls(parts, document["withdraw"], document["publish"])


def read_state(folder: Folder) -> State | None:
    """None if the folder is not an output."""
    try:
        return State.parse(json.loads(folder.read(STATE)), folder.uri)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, KeyError, TypeError) as error:
        raise RelrayError(
            f"{folder.uri}/{STATE} is damaged ({error}): restore it, or use a new OUTPUT."
        ) from error
