"""A model is a folder. relray's own hold `relray.json` and safetensors files, never pickles."""

import json
from pathlib import Path
from typing import Any

from relray.errors import RelrayError
from relray.settings import SHIPPED

FORMAT = 1
CONFIG = "relray.json"
WEIGHTS = "model.safetensors"
SHIPPED_FOLDER = Path(__file__).parents[1] / "weights"


def locate(name: str, kind: str) -> Path:
    """The local folder of the model `name`: `shipped`, a folder, an S3 prefix or a hub id."""
    if name == SHIPPED:
        return SHIPPED_FOLDER / kind
    if name.startswith("s3://"):
        raise NotImplementedError
    if Path(name).is_dir():
        return Path(name).resolve()
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(name, allow_patterns=["*.json", "*.safetensors", "*.txt"]))


def is_relray_model(folder: Path) -> bool:
    return (folder / CONFIG).exists()


def write_config(folder: Path, kind: str, config: dict[str, Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    text = json.dumps({"format": FORMAT, "kind": kind, **config})
    (folder / CONFIG).write_text(text + "\n", encoding="utf-8")


def read_config(folder: Path, kind: str) -> dict[str, Any]:
    """What `write_config` was given, once the folder is known to hold a model of this kind."""
    if not is_relray_model(folder):
        raise RelrayError(f"{folder} has no {CONFIG}: name a folder made by `relray train {kind}`.")
    config = json.loads((folder / CONFIG).read_bytes())
    if config.pop("format") > FORMAT:
        raise RelrayError(f"{folder} was written by a newer relray: upgrade relray to load it.")
    if (found := config.pop("kind")) != kind:
        raise RelrayError(f"{folder} holds a {found} model: name a {kind} model instead.")
    return config
