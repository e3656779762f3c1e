"""Models from the Hugging Face hub, or from a mirror of it on a closed network."""

import os
import re
import shutil
from pathlib import Path

from relray.cache import cached_folder
from relray.errors import RelrayError
from relray.storage.folder import Folder, open_folder

NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
SUFFIXES = (".json", ".safetensors", ".txt", ".model")  # settings, weights, vocabularies
REVISION = "revision"  # the file in a mirrored model that holds its commit

SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
# The shipped heads and int8 ranges were fitted to exactly these commits.
PINNED = {
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    SENTENCE_ENCODER: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}


def model_files(folder: Folder) -> list[str]:
    """The files that make up a model: no subfolder, card or pickle."""
    names = (name for name in folder.names() if "/" not in name and not name.startswith("."))
    return sorted(name for name in names if name.endswith(SUFFIXES))


def copy_model(source: Folder, target: Folder) -> None:
    for name in model_files(source):
        with source.open(name) as stream, target.create(name) as path, path.open("wb") as copy:
            shutil.copyfileobj(stream, copy, 16 << 20)


def download(name: str, revision: str | None = None, mirror: str | None = None) -> tuple[Path, str]:
    """A hub model's local folder and commit. With a mirror, the hub is never asked."""
    if mirror := mirror or os.environ.get("RELRAY_MODELS"):
        return _from_mirror(name, open_folder(mirror))
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    try:
        with disable_progress_bars():
            snapshot = snapshot_download(
                name,
                revision=revision or PINNED.get(name),
                allow_patterns=[f"*{suffix}" for suffix in SUFFIXES],
                ignore_patterns="*/*",
            )
    except (OSError, ValueError) as error:
        raise RelrayError(
            f"{name} is no folder, and the model hub did not give it ({type(error).__name__}):"
            " check the name, or on a closed network use `relray models pull` and --models."
        ) from error
    folder = Path(snapshot)
    if not any(folder.glob("*.safetensors")):
        raise RelrayError(f"{name} has no safetensors weights: name a model that does.")
    return folder, folder.name


def pull(name: str, mirror: Folder) -> str:
    """Copy a hub model into a mirror, and give its commit."""
    folder, revision = download(name)
    target = mirror.child(name)
    target.delete(REVISION)  # written last, so that half a copy is no copy
    copy_model(open_folder(folder), target)
    target.write(REVISION, revision.encode())
    return revision


def _from_mirror(name: str, mirror: Folder) -> tuple[Path, str]:
    source = mirror.child(name)
    if not source.exists(REVISION):
        raise RelrayError(
            f"{mirror.uri} lacks {name}: add it with `relray models pull {mirror.uri} {name}`."
        )
    revision = source.read(REVISION).decode()
    folder = cached_folder(
        f"mirrored/{name}/{revision}", lambda into: copy_model(source, open_folder(into))
    )
    return folder, revision
