"""Turn a bucket of photos into scene-graph and caption tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from relray.errors import RelrayError

if TYPE_CHECKING:
    from relray.models.relations import load_relations
    from relray.pipeline.job import run
    from relray.search.library import open

__all__ = ["RelrayError", "load_relations", "open", "run"]

# Ray and torch take seconds to import, so each name is imported when it is first used.
_HOMES = {
    "load_relations": "relray.models.relations",
    "open": "relray.search.library",
    "run": "relray.pipeline.job",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'relray' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
