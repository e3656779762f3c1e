"""The two cluster files, checked as far as they can be without a cloud."""

import json
import shlex
import tomllib

import botocore.session
import kubernetes_validate
import pytest
import yaml
from botocore.validate import validate_parameters
from packaging.requirements import Requirement
from ray.autoscaler._private.kuberay import autoscaling_config
from ray.autoscaler._private.util import prepare_config, validate_config

from relray.cli.run import run
from relray.cluster import nodes
from tests.pipeline.harness import ROOT


@pytest.fixture
def aws(monkeypatch):
    monkeypatch.chdir(ROOT)
    return prepare_config(yaml.safe_load((ROOT / "cluster.yaml").read_text()))


@pytest.fixture
def ray_job():
    return yaml.safe_load((ROOT / "docs/rayjob.yaml").read_text())


def test_the_launcher_accepts_the_aws_cluster(aws):
    validate_config(aws)
    assert all((ROOT / path).exists() for path in aws["file_mounts"].values())


def test_ec2_knows_each_node_type(aws):
    request = botocore.session.get_session().get_service_model("ec2").shape_for
    for kind in aws["available_node_types"].values():
        node = kind["node_config"]
        validate_parameters(node | {"MinCount": 1, "MaxCount": 1}, request("RunInstancesRequest"))
        assert node["InstanceType"] in request("InstanceType").enum
        assert "IamInstanceProfile" in node


def test_no_unsafe_default_of_the_launcher_is_left(aws):
    commands = " ".join(" ".join(aws[key]) for key in aws if key.endswith("_commands"))
    assert "0.0.0.0" not in commands and "ray-wheels" not in commands
    assert "--dashboard-host=127.0.0.1" in commands and "RELRAY_DEVICE=cuda" in commands
    assert aws["available_node_types"][aws["head_node_type"]]["resources"]["CPU"] == 0


def test_both_pin_a_ray_that_relray_allows(aws, ray_job):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    [allowed] = [r for r in map(Requirement, project["dependencies"]) if r.name == "ray"]
    pinned = ray_job["spec"]["rayClusterSpec"]["rayVersion"]
    assert pinned in allowed.specifier
    assert f":{pinned}-" in aws["docker"]["image"] and f"=={pinned}" in aws["setup_commands"][0]


def test_a_job_on_the_head_knows_how_far_the_cluster_can_grow(aws, tmp_path, monkeypatch):
    (tmp_path / "ray_bootstrap_config.yaml").write_text(json.dumps(aws))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(nodes, "is_private", lambda: False)
    monkeypatch.setattr(nodes, "head_node", lambda: ("head", {}))
    monkeypatch.setattr(nodes, "this_node", lambda: "head")
    assert nodes.largest_cluster() == [({}, 1), ({"CPU": 8, "GPU": 1}, 8), ({"CPU": 16}, 4)]
    monkeypatch.setattr(nodes, "this_node", lambda: "a laptop")
    assert nodes.largest_cluster() is None


def test_the_autoscaler_and_kubernetes_accept_the_ray_job(ray_job):
    cluster = ray_job["spec"]["rayClusterSpec"]
    derived = autoscaling_config._derive_autoscaling_config_from_ray_cr(ray_job | {"spec": cluster})
    types = derived["available_node_types"]
    assert types[derived["head_node_type"]]["resources"]["CPU"] == 0
    assert (types["gpu"]["resources"]["GPU"], types["gpu"]["min_workers"]) == (1, 0)
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ray"}} | group["template"]
        kubernetes_validate.validate(pod, kubernetes_validate.utils.latest_version(), strict=True)
    assert ray_job["spec"]["shutdownAfterJobFinishes"]
    entry = run.make_context("run", shlex.split(ray_job["spec"]["entrypoint"])[2:])
    assert entry.params["device"] == "cuda"
