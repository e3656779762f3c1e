"""Ray Train on a head and two one-CPU nodes, so that two workers are on different nodes."""

import pytest
import ray
from ray.cluster_utils import Cluster

from relray.errors import RelrayError
from relray.storage.folder import open_folder
from relray.training.epochs import fit
from relray.training.loop import train
from tests.training.toy import STEPS, Contrastive, Patchy, Toy, die, losses, options, refuse

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def cluster(s3_endpoint, pytestconfig):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
        cluster = Cluster()
        try:
            for cpus in (0, 1, 1):
                cluster.add_node(num_cpus=cpus, include_dashboard=False)
            ray.init(cluster.address, log_to_driver=False)
            yield
        finally:
            ray.shutdown()
            cluster.shutdown()


def test_two_workers_reach_one_workers_loss_though_rows_are_unreadable(tmp_path):
    alone = fit(Patchy(), options(tmp_path / "alone", batch_size=5, epochs=2))
    together = train(Patchy(), options(tmp_path / "together", batch_size=5, epochs=2, workers=2))
    assert losses(together) == pytest.approx(losses(alone), rel=1e-4)


def test_a_killed_worker_resumes_from_the_checkpoint_on_s3(tmp_path, bucket, capfd):
    """The loss is contrastive and the batch odd, so the workers also swap unequal shares."""
    alone = fit(Contrastive(), options(tmp_path / "alone", batch_size=9))
    recipe = Contrastive(fails_at=25, fail=die, marker=tmp_path / "killed")
    together = train(recipe, options(f"s3://{bucket}/run", batch_size=9, workers=2))

    lines = capfd.readouterr().err
    assert "A worker was lost" in lines
    assert "from epoch 3 on 2 x cpu" in lines
    assert losses(together) == pytest.approx(losses(alone), rel=1e-4)
    assert open_folder(f"s3://{bucket}/run").exists("model.safetensors")


def test_bad_input_on_one_worker_stops_all_with_its_own_message(tmp_path, capfd):
    with pytest.raises(RelrayError, match=r"^Bad data: fix it\.$"):
        train(Toy(fails_at=STEPS + 1, fail=refuse), options(tmp_path, workers=2))
    assert "A worker was lost" not in capfd.readouterr().err
