"""This machine's cache. Everything in it can be deleted, and is made again when needed."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock


def cache_root() -> Path:
    """`$RELRAY_CACHE`, or `relray` in the user's cache folder."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("RELRAY_CACHE") or user_cache / "relray")


def cached_folder(name: str, fill: Callable[[Path], object]) -> Path:
    """The cache's folder `name`, made by `fill` once, however many processes ask together."""
    folder = cache_root() / name
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            partial = Path(f"{folder}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(folder)
    return folder
