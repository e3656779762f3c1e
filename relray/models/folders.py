"""A model is a folder. relray's own hold `relray.json` and safetensors files, never pickles."""

import functools
import hashlib
import json
from pathlib import Path
from typing import Any

from relray.cache import cached_folder
from relray.errors import RelrayError
from relray.models import hub
from relray.settings import SHIPPED
from relray.storage.folder import Folder, open_folder
from relray.storage.uris import absolute, is_s3

FORMAT = 1
CONFIG = "relray.json"
WEIGHTS = "model.safetensors"
SHIPPED_FOLDER = Path(__file__).parents[1] / "weights"


def is_hub_name(name: str) -> bool:
    return name != SHIPPED and bool(hub.NAME.fullmatch(name)) and not Path(name).is_dir()


def locate(name: str, kind: str) -> Path:
    """The local folder of the model `name`: `shipped`, a folder, an S3 prefix or a hub id."""
    if name == SHIPPED:
        return SHIPPED_FOLDER / kind
    if is_hub_name(name):
        return hub.download(name)[0]
    folder = open_folder(name)
    files = hub.model_files(folder)
    if not files:
        raise RelrayError(f"There is no model at {folder.uri}: check the {kind} model's name.")
    return _cached_copy(folder, files) if is_s3(folder.uri) else Path(absolute(name))


def _cached_copy(folder: Folder, files: list[str]) -> Path:
    contents = {name: folder.read(name) for name in files}
    digests = {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()}
    return cached_folder(
        f"models/{_combined(digests)}",
        lambda into: [(into / name).write_bytes(data) for name, data in contents.items()],
    )


def fingerprint(folder: Path) -> str:
    """A hash of the model's files. Outputs record it, so how it is made can never change."""
    files = [folder / name for name in hub.model_files(open_folder(folder))]
    return _combined({file.name: _digest(file, file.stat().st_ctime_ns) for file in files})


def _combined(digests: dict[str, str]) -> str:
    return hashlib.sha256(json.dumps(digests, sort_keys=True).encode()).hexdigest()[:32]


@functools.cache
def _digest(file: Path, changed_at: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def from_pretrained(class_name: str, folder: Path, **options: Any) -> Any:
    """`transformers.<class_name>.from_pretrained`, quietly, running no code from the folder."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        loader = getattr(transformers, class_name)
        return loader.from_pretrained(folder, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise RelrayError(f"{folder} does not load as {class_name}: {cause}") from error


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
