"""Paths that mean something else on a cluster than they do on one machine. Imports no Ray."""

import os
from pathlib import Path

from relray.errors import RelrayError
from relray.storage import s3
from relray.storage.uris import MEMBER, absolute, is_s3, local_path


def refuse_vanishing(output: str) -> None:
    """A submitted job's working folder is deleted after it, and on Kubernetes so is its pod."""
    if "RAY_JOB_CONFIG_JSON_ENV_VAR" not in os.environ or is_s3(uri := absolute(output)):
        return
    path = local_path(uri).resolve()
    disk = next(folder for folder in (path, *path.parents) if folder.exists()).stat().st_dev
    if "runtime_resources" in path.parts:
        place = "the job's working folder"
    elif "KUBERNETES_SERVICE_HOST" in os.environ and disk == Path("/").stat().st_dev:
        place = "the pod's own file system"
    else:
        return
    raise RelrayError(
        f"{output} is in {place}, and would vanish with the job: "
        "name an s3:// prefix, or an absolute path on a disk that lasts."
    )


def why_unseen(uri: str) -> str | None:
    """Why this machine cannot see the place that holds the image `uri`, or None if it can."""
    try:
        if is_s3(uri):
            s3.check_reachable(uri)
        elif not any(local_path(uri.partition(MEMBER)[0]).parent.iterdir()):
            return "its folder is empty"  # a mount point with nothing mounted
    except (RelrayError, OSError) as error:
        return str(error)
    return None
