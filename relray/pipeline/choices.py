"""From the options that a user gives to the settings of an output, which may have its own."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

from relray.errors import RelrayError
from relray.models.folders import is_hub_name
from relray.pipeline.options import RunOptions
from relray.settings import PRESETS, SHIPPED, Settings
from relray.storage.uris import absolute

_MODELS = ("detector", "relations", "captioner", "embedder")
_ONE_THRESHOLD: dict[str, Any] = {"min_place_score": None}  # as in an output that stores none


def split_options(options: Mapping[str, Any]) -> tuple[RunOptions, dict[str, Any]]:
    """The run's own options, and the settings that were asked for. None means "not given"."""
    given = {name: _plain(name, value) for name, value in options.items() if value is not None}
    if "preset" in given:
        given = _preset(given.pop("preset")) | given
    asked = {field.name: given.pop(field.name) for field in fields(Settings) if field.name in given}
    if unknown := sorted(given.keys() - {field.name for field in fields(RunOptions)}):
        raise RelrayError(f"There is no option {unknown[0]!r}: `relray run --help` lists them.")
    Settings(**asked)  # refuses bad values before anything is opened
    return RunOptions(**given), asked


def settings_for(output: str, stored: Mapping[str, Any] | None, asked: dict[str, Any]) -> Settings:
    """An output's own settings if it has any. Asking it for others is refused."""
    definite = {name: value for name, value in asked.items() if value is not None}
    if stored is None:
        chosen = _defaults(asked) | definite
        return Settings(**(_ONE_THRESHOLD | chosen if "min_edge_score" in chosen else chosen))
    kept = Settings(**_ONE_THRESHOLD | stored["settings"])
    if kept.detector_side == Settings.detector_side:  # which is as usual as the detector's own
        asked = definite
    wanted = asdict(replace(kept, **asked))
    differences = [
        f"--{name.replace('_', '-')} is {_shown(value)} there, not {_shown(wanted[name])}"
        for name, value in asdict(kept).items()
        if value != wanted[name]
    ]
    if differences:
        raise RelrayError(
            f"{output} was made with other settings: {'; '.join(differences)}. "
            "Leave those options out to go on with its own, or name a new OUTPUT."
        )
    return kept


def _defaults(asked: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `Settings` suit DETR and our BRNN. They would drop much of what others find."""
    if "boxes" in asked:
        return {"detector_side": None, "min_object_score": 0.0, "min_edge_score": 0.5}
    if asked.get("labels"):
        return {"detector_side": None, "min_object_score": 0.2, "min_edge_score": 0.04}
    if asked.get("detector", Settings.detector) != Settings.detector:
        return {"detector_side": None, "min_object_score": 0.5, "min_edge_score": 0.25}
    if asked.get("relations", SHIPPED) != SHIPPED:
        return {"min_edge_score": 0.5}
    return {}


def _plain(name: str, value: Any) -> Any:
    """One spelling of each choice, so that it means the same from any folder, on any night."""
    if isinstance(value, os.PathLike):
        return absolute(value)
    if name == "boxes" or (name in _MODELS and value != SHIPPED and not is_hub_name(value)):
        return absolute(value).removesuffix("/")
    if isinstance(value, str) and name in ("tasks", "labels"):
        return tuple(filter(None, map(str.strip, value.split(","))))
    if isinstance(value, str) and name in ("include", "exclude"):
        return (value,)
    return value


def _preset(name: str) -> dict[str, Any]:
    """A preset that names no side asks for the usual one, which None stands for."""
    if name not in PRESETS:
        raise RelrayError(f"preset must be one of {', '.join(PRESETS)}, not {name!r}.")
    return {"detector_side": None} | PRESETS[name]


def _shown(value: Any) -> str:
    if value in (None, ()):
        return "unset"
    return json.dumps(",".join(value) if isinstance(value, tuple) else value, ensure_ascii=False)
