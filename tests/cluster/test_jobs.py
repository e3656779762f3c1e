"""Jobs submitted to a head and worker nodes on this machine, through Ray's own Jobs API."""

import os
import shlex
import shutil
import socket

import pytest
import requests
from ray._private.authentication.http_token_authentication import get_auth_headers_if_auth_enabled
from ray.cluster_utils import Cluster
from ray.job_submission import JobStatus, JobSubmissionClient

from relray.tables.output import Output
from tests.pipeline.harness import (
    ROOT,
    assert_undisturbed,
    committed,
    fill_bucket,
    fill_folder,
    numbered,
    wait_until,
)
from tests.stand_in import read_diary

pytestmark = pytest.mark.slow

ENTRY = shlex.quote(
    "import runpy, tests.stand_in; tests.stand_in.install();"
    "runpy.run_path('jobs/process.py', run_name='__main__')"
)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Cloud:
    def __init__(self, cluster, folder):
        self.cluster, self.folder = cluster, folder
        self.metrics_port = free_port()
        self.head = cluster.add_node(
            num_cpus=0,
            include_dashboard=True,
            dashboard_host="127.0.0.1",
            dashboard_port=free_port(),
            dashboard_agent_listen_port=free_port(),
            metrics_export_port=self.metrics_port,
        )
        self.url = f"http://{self.head.webui_url}"
        self.jobs = JobSubmissionClient(self.url)
        for name in (
            "jobs/process.py",
            "tests/__init__.py",
            "tests/stand_in.py",
            "tests/made_up.py",
        ):
            (folder / "code" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / "code" / name)

    def add(self, **resources):
        """A node with a cache of its own, as if it had a disk of its own."""
        cache = self.folder / f"cache-{len(list(self.folder.glob('cache-*')))}"
        cache.mkdir()
        node = self.cluster.add_node(env_vars={"RELRAY_CACHE": str(cache)}, **resources)
        node.cache = cache
        return node

    def submit(self, *arguments, **environment):
        return self.jobs.submit_job(
            entrypoint=f"python -c {ENTRY} {shlex.join(map(str, arguments))}",
            runtime_env={
                "working_dir": str(self.folder / "code"),
                "env_vars": {name: str(value) for name, value in environment.items()},
            },
        )

    def log(self, job):
        return self.jobs.get_job_logs(job)

    def until(self, job, condition):
        try:
            return wait_until(condition, unless=lambda: self.status(job).is_terminal())
        except AssertionError as error:
            raise AssertionError(self.log(job)) from error

    def status(self, job):
        return self.jobs.get_job_status(job)

    def finish(self, job, status=JobStatus.SUCCEEDED):
        wait_until(lambda: self.status(job).is_terminal())
        assert self.status(job) == status, self.log(job)
        return self.log(job)


@pytest.fixture(scope="module")
def head(tmp_path_factory):
    cluster = Cluster(shutdown_at_exit=False)
    try:
        yield Cloud(cluster, tmp_path_factory.mktemp("cloud"))
    finally:
        cluster.shutdown()


@pytest.fixture
def cloud(head):
    """The head alone: each test adds its own workers."""
    yield head
    for node in list(head.cluster.worker_nodes):
        head.cluster.remove_node(node)


@pytest.fixture
def diary(tmp_path):
    (tmp_path / "diary").mkdir()
    return tmp_path / "diary"


def test_the_jobs_api_needs_the_token(cloud):
    assert requests.get(f"{cloud.url}/api/jobs/").status_code == 401


def test_a_job_survives_a_stop_a_lost_node_and_a_new_one(cloud, cli, s3, bucket, diary):
    names = numbered(240)
    places = fill_bucket(s3, bucket, names), f"s3://{bucket}/out"
    slowly = {"STAND_IN_SECONDS": 0.5, "STAND_IN_DIARY": diary, "STAND_IN_COMMIT_SECONDS": 3}
    doomed, _ = cloud.add(num_cpus=1), cloud.add(num_cpus=1)

    job = cloud.submit(*places, **slowly)
    cloud.until(job, lambda: committed(places[1]))
    cloud.jobs.stop_job(job)
    cloud.finish(job, JobStatus.STOPPED)
    kept = committed(places[1])
    assert 0 < kept < len(names)
    for page in diary.iterdir():
        page.unlink()

    def model_nodes():
        return {worker["node"] for worker in read_diary(diary, "model")}

    job = cloud.submit(*places, **slowly)
    cloud.until(job, lambda: committed(places[1]) > kept and len(model_nodes()) == 2)
    cloud.cluster.remove_node(doomed, allow_graceful=False)
    before = committed(places[1])
    cloud.until(job, lambda: committed(places[1]) > before + 24)  # on the one node that is left
    newcomer = cloud.add(num_cpus=2)
    log = cloud.finish(job)

    assert newcomer.node_id in model_nodes()
    assert f"{len(names) - kept} processed, {kept} skipped, 0 failed" in log
    assert " a second, " in log and "Traceback" not in log and "WARNING" not in log
    assert_undisturbed(places[1], names)
    assert cli("verify", places[1]).code == 0
    assert cloud.head.node_id not in {worker["node"] for worker in read_diary(diary, "decoder")}


def test_models_wait_for_gpus_and_land_on_them(cloud, tmp_path, diary):
    names, output = numbered(60), tmp_path / "out"
    (weights := tmp_path / "weights").mkdir()
    (weights / "model.safetensors").write_text("weights")
    cloud.add(num_cpus=1)
    job = cloud.submit(
        fill_folder(tmp_path / "in", names),
        output,
        *("--gpu-share", 0.5),
        RELRAY_DEVICE="cuda",
        STAND_IN_SECONDS=0.5,
        STAND_IN_DIARY=diary,
        STAND_IN_WEIGHTS=weights,
    )
    cloud.until(job, lambda: "waiting for a node with 0.5 GPU" in cloud.log(job))
    assert not read_diary(diary, "model")
    gpu = cloud.add(num_cpus=0, num_gpus=1)

    def metrics():
        token = get_auth_headers_if_auth_enabled({})
        return requests.get(f"http://127.0.0.1:{cloud.metrics_port}", headers=token).text

    wanted = ("relray_images_total{", "relray_stage_seconds_total{", "relray_images_per_second{")
    cloud.until(job, lambda: all(name in metrics() for name in wanted))
    cloud.finish(job)

    assert_undisturbed(output, names)
    assert Output(output).runs()[-1]["device"] == "cuda"
    models = read_diary(diary, "model")
    assert [(worker["node"], worker["device"]) for worker in models] == [(gpu.node_id, "cuda")] * 2
    assert cloud.head.node_id not in {worker["node"] for worker in read_diary(diary, "decoder")}
    [copy] = gpu.cache.rglob("model.safetensors")  # one for the node, not one for each worker
    assert all(worker["weights"] == {str(copy): "weights"} for worker in models)


@pytest.mark.skipif(not os.path.isdir("/proc/self/cwd"), reason="needs Linux")  # noqa: PTH112
def test_a_source_that_only_the_driver_sees_fails_the_job(cloud, tmp_path):
    # The nodes share one disk, so this path stands for a disk of the head's own: it leads to the
    # photos only in a process that has changed to their folder.
    fill_folder(tmp_path / "photos", numbered(2))
    cloud.add(num_cpus=1)
    job = cloud.jobs.submit_job(
        entrypoint=f"cd {tmp_path} && python -m tests.stand_in run /proc/self/cwd/photos out",
        runtime_env={"working_dir": str(cloud.folder / "code")},
    )
    assert "cannot see /proc/self/cwd/photos/" in cloud.finish(job, JobStatus.FAILED)
    assert cloud.jobs.get_job_info(job).driver_exit_code == 1
    assert Output(tmp_path / "out").snapshot().rows("errors") == 0
