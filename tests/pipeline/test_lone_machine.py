from contextlib import contextmanager

import pytest
import ray

import relray
from relray.cluster.session import connect
from relray.pipeline import graph
from tests.pipeline.harness import assert_undisturbed, fill_folder, numbered


@pytest.mark.slow
@pytest.mark.usefixtures("stand_in")
def test_a_lone_machine_with_a_gpu_needs_no_cluster_services(tmp_path, monkeypatch):
    named = []

    @contextmanager
    def with_a_pretend_gpu(address):
        with connect(address, num_cpus=4, num_gpus=1):
            yield
            named.append(ray.util.list_named_actors(all_namespaces=True))

    monkeypatch.setattr("relray.pipeline.process.connect", with_a_pretend_gpu)
    monkeypatch.setenv("STAND_IN_SECONDS", "0.3")  # long enough for the scheduler to be slowed
    names, step = numbered(40), graph.scheduler.WAIT_FOR_TASK_COMPLETION_TIMEOUT_S
    relray.run(fill_folder(tmp_path / "in", names), tmp_path / "out", device="cuda")
    assert_undisturbed(tmp_path / "out", names, {})
    assert named == [[]]
    assert step == graph.scheduler.WAIT_FOR_TASK_COMPLETION_TIMEOUT_S
