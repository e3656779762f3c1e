"""The S3 client that all of relray uses: how long it retries, and what its failures mean."""

import functools
import io
import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import boto3
import urllib3
from botocore import exceptions
from botocore.config import Config
from botocore.parsers import ResponseParserError
from s3transfer.exceptions import RetriesExceededError

from relray.errors import RelrayError
from relray.storage.uris import split_s3

NETWORK_FAILURES = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    RetriesExceededError,
)
FAILURES = (
    exceptions.BotoCoreError,
    exceptions.ClientError,
    ResponseParserError,
    *NETWORK_FAILURES,
)
LONGEST_SILENCE = 20.0  # seconds without a byte, after which a request is sent again
SLOWEST_TRANSFER = 20_000  # bytes a second, likewise
FIRST_CONTACT = 5.0  # seconds of patience with a store that may simply be misnamed

_CREDENTIALS = "Check the AWS credentials (AWS_PROFILE, or AWS_ACCESS_KEY_ID and its secret)"
_REMEDIES = {
    "denied": f"{_CREDENTIALS}, and what they are allowed to do.",
    "missing": "Check its name, and AWS_ENDPOINT_URL.",
    "archived": "Restore it from its archive storage class.",
    "changed": "It changed while it was being read: run the command again.",
    "throttled": "The store is overloaded: run the command again later.",
    "network": "Check the network and AWS_ENDPOINT_URL, then run the command again.",
    "unreadable": "Check its name, AWS_REGION and AWS_ENDPOINT_URL.",
}
_KIND_OF_STATUS = {
    401: "denied",
    403: "denied",
    404: "missing",
    412: "changed",
    416: "changed",
    429: "throttled",
    500: "network",
    502: "network",
    503: "throttled",
    504: "network",
}
_KIND_OF_CODE = {
    "InvalidObjectState": "archived",
    "ExpiredToken": "denied",
    "InvalidToken": "denied",
    "RequestTimeout": "network",
}
_creating = threading.Lock()


def patience() -> float:
    """For how many seconds a request is retried after it first fails."""
    text = os.environ.get("RELRAY_S3_PATIENCE", "60")
    if not text.replace(".", "", 1).isdecimal():
        raise RelrayError(f"RELRAY_S3_PATIENCE must be a number of seconds, not {text!r}.")
    return float(text)


def client(seconds: float | None = None) -> Any:
    """This process's client, safe to share among threads. It retries for `seconds`."""
    aws = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    with _creating:
        return _client(patience() if seconds is None else seconds, os.getpid(), aws)


@functools.lru_cache(maxsize=4)
def _client(seconds: float, *_cache_key: object) -> Any:
    return new_client(seconds)


def new_client(seconds: float) -> Any:
    """A client of the caller's own, to add event handlers to."""

    # botocore's own retries give up within a second or so of an outage, and altogether once a
    # burst of throttling has spent their quota. Long jobs need a limit in time instead.
    def needs_retry(
        response: Any, caught_exception: Exception | None, request_dict: Any, **_: object
    ) -> float | None:
        if caught_exception is None and response[0].status_code < 400:
            return None
        kind = failure_kind(caught_exception or exceptions.ClientError(response[1], ""))
        if kind not in ("network", "throttled"):
            return None
        return next(request_dict["context"].setdefault("pauses", pauses(seconds)), None)

    silence = min(max(seconds, 1), LONGEST_SILENCE)
    config = Config(
        retries={"mode": "standard", "total_max_attempts": 1},
        connect_timeout=silence,
        read_timeout=silence,
        max_pool_connections=64,
        # Many S3-compatible stores reject the checksums that boto3 would add.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    try:
        made = boto3.Session().client("s3", config=config)
    except ValueError as error:
        raise RelrayError(
            f"{error}. Check AWS_ENDPOINT_URL, and its http:// or https://."
        ) from error
    made.meta.events.register("needs-retry.s3", needs_retry)
    return made


def pauses(seconds: float) -> Iterator[float]:
    """Growing, jittered waits between attempts, until `seconds` after the first is asked for."""
    deadline, longest = time.monotonic() + seconds, 0.1
    while time.monotonic() < deadline:
        yield random.uniform(longest / 2, longest)
        longest = min(2 * longest, 5)


def error_code(error: Exception) -> str:
    """The store's name for a failure, such as `NoSuchKey`; empty if it did not answer."""
    if isinstance(error, exceptions.ClientError):
        return str(error.response.get("Error", {}).get("Code", ""))
    return ""


def failure_kind(error: Exception) -> str:
    """One of denied, missing, archived, changed, throttled, network and unreadable."""
    if isinstance(error, exceptions.ClientError):
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        return _KIND_OF_CODE.get(error_code(error)) or _KIND_OF_STATUS.get(status, "unreadable")
    if isinstance(error, NETWORK_FAILURES):
        return "network"
    if isinstance(error, exceptions.NoCredentialsError | exceptions.PartialCredentialsError):
        return "denied"
    return "unreadable"


def cause(error: Exception) -> str:
    """A failure in one line, without boto3's preamble."""
    text = str(error)
    if isinstance(error, exceptions.ClientError):
        text = f"{error.response.get('Error', {}).get('Message') or ''} ({error_code(error)})"
    return " ".join(text.split()).removesuffix(".")[:300]


@contextmanager
def explained(uri: str, action: str = "read") -> Iterator[None]:
    """Turns the failure of a request about `uri` into a `RelrayError`."""
    try:
        yield
    except FAILURES as error:
        remedy = _REMEDIES[failure_kind(error)]
        raise RelrayError(f"Cannot {action} {uri}: {cause(error)}. {remedy}") from error


def check_reachable(uri: str, *, may_be_denied: bool = False) -> None:
    """Fails within seconds on a wrong endpoint, bucket or credentials. Call it first.

    `may_be_denied` lets good credentials pass that may read objects but not list them.
    """
    bucket, key = split_s3(uri)
    with explained(uri, "list"):
        hasty = client(min(patience(), FIRST_CONTACT))
        try:
            hasty.list_objects_v2(Bucket=bucket, Prefix=key, MaxKeys=1)
        except exceptions.ClientError as error:
            if not (may_be_denied and error_code(error) == "AccessDenied"):
                raise


def read(
    uri: str, *, check: Callable[[str, int], None] | None = None, **options: Any
) -> tuple[bytes, str]:
    """An object's bytes and ETag. `options` are `get_object`'s; failures are botocore's.

    `check` sees the ETag and the length before any of the body is read, and may raise.
    The client retries up to the response's headers. A body that breaks off is retried here.
    """
    bucket, key = split_s3(uri)
    waits = pauses(patience())
    while True:
        response = client().get_object(Bucket=bucket, Key=key, **options)
        try:
            with response["Body"] as stream:
                if check:
                    check(response["ETag"], response["ContentLength"])
                return _read_body(stream, response["ContentLength"]), response["ETag"]
        except NETWORK_FAILURES:
            if (wait := next(waits, None)) is None:
                raise
            time.sleep(wait)


def _read_body(stream: urllib3.HTTPResponse, length: int) -> bytes:
    """Piece by piece, because a time-out on silence alone lets a trickle go on for ever."""
    deadline = time.monotonic() + LONGEST_SILENCE + length / SLOWEST_TRANSFER
    body = io.BytesIO()
    try:
        while body.tell() < length and time.monotonic() < deadline:
            if not body.write(stream.read1(2**20)):
                break
    except urllib3.exceptions.HTTPError as error:
        raise exceptions.ResponseStreamingError(error=error) from error
    if body.tell() < length:
        raise exceptions.IncompleteReadError(actual_bytes=body.tell(), expected_bytes=length)
    return body.getvalue()
