"""Keeps Ray and the S3 clients on 127.0.0.1, and gives tests a bucket and a command line."""

import json
import logging
import os
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

# This must happen before Ray or boto3 is imported. Without that file in HOME, every Ray head
# asks the cloud metadata addresses who it is.
_home = tempfile.TemporaryDirectory(prefix="relray-test-", ignore_cleanup_errors=True)
Path(_home.name, "ray_bootstrap_config.yaml").write_text("{}")
os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
os.environ.update(
    HOME=_home.name,
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:1/",
    RAY_GRAFANA_HOST="DISABLED",
    RAY_PROMETHEUS_HOST="http://127.0.0.1:1",
    GLOO_SOCKET_IFNAME="lo",
    NCCL_SOCKET_IFNAME="lo",
    HF_HUB_DISABLE_TELEMETRY="1",
    DO_NOT_TRACK="1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_REGION="us-east-1",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ENDPOINT_URL="http://127.0.0.1:1",
)
for _name in (
    "RAY_ADDRESS",
    "RAY_API_SERVER_ADDRESS",
    "AWS_PROFILE",
    "AWS_SESSION_TOKEN",
    "AWS_ENDPOINT_URL_S3",
):
    os.environ.pop(_name, None)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "public_data" in item.fixturenames:
            item.add_marker("public_data")


@pytest.fixture(scope="session", autouse=True)
def s3_endpoint():
    """The server on loopback port `RELRAY_TEST_S3_PORT` (SeaweedFS, in CI), or else moto."""
    server = None
    port = os.environ.get("RELRAY_TEST_S3_PORT")
    if port is None:
        from moto.server import ThreadedMotoServer

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        _, port = server.get_host_and_port()
    os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{port}"
    yield os.environ["AWS_ENDPOINT_URL"]
    if server:
        server.stop()


@pytest.fixture(scope="session")
def s3(s3_endpoint):
    import boto3

    return boto3.client("s3", endpoint_url=s3_endpoint)


@pytest.fixture
def bucket(s3):
    """The name of a new, empty bucket."""
    name = f"test-{uuid.uuid4().hex[:12]}"
    s3.create_bucket(Bucket=name)
    return name


@pytest.fixture(scope="session")
def public_data():
    """The public data sets in `RELRAY_TEST_DATA`. Tests that need them skip without it."""
    if "RELRAY_TEST_DATA" not in os.environ:
        pytest.skip("RELRAY_TEST_DATA does not name the public data sets")
    return Path(os.environ["RELRAY_TEST_DATA"]).resolve(strict=True)


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capfd):
    """Runs `relray ARGUMENTS` in this process."""
    from relray.cli import main

    def call(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capfd.readouterr())

    return call


@pytest.fixture
def report(cli):
    """Runs `relray ARGUMENTS --json`, which must succeed, and gives what it prints."""

    def call(*arguments):
        outcome = cli(*arguments, "--json")
        assert outcome.code == 0, outcome.err
        return json.loads(outcome.out)

    return call


@pytest.fixture(scope="session")
def samples():
    """Three public-domain photos, by name."""
    from PIL import Image
    from skimage import data

    return {n: Image.fromarray(getattr(data, n)()) for n in ("astronaut", "chelsea", "coffee")}
