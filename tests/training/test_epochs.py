import json
import math
import struct

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensorboardX.proto.event_pb2 import Event

from relray.errors import RelrayError
from relray.storage.folder import open_folder
from relray.training import ranks
from relray.training.epochs import fit, own_shares
from relray.training.output import TrainingOutput
from tests.training.toy import STEPS, Patchy, Toy, losses, options, refuse


def weights(location):
    return open_folder(location).read("model.safetensors")


def test_it_learns_and_a_seed_decides_the_result(tmp_path):
    first, again, other = (
        fit(Toy(dropout=0.1), options(tmp_path / name, seed=seed))
        for name, seed in (("first", 0), ("again", 0), ("other", 1))
    )
    assert first["best"]["loss"] < first["history"][0]["train_loss"] / 5
    assert losses(first) == losses(again) != losses(other)


@pytest.mark.parametrize("on_s3", [False, True])
def test_the_same_call_resumes_to_the_undisturbed_weights(tmp_path, bucket, capsys, on_s3):
    output = f"s3://{bucket}/run" if on_s3 else tmp_path / "run"
    undisturbed = fit(Toy(dropout=0.2), options(tmp_path / "undisturbed"))
    with pytest.raises(RelrayError, match="Bad data"):
        fit(Toy(dropout=0.2, fails_at=2 * STEPS + 3, fail=refuse), options(output))
    resumed = fit(Toy(dropout=0.2), options(output))

    assert "from epoch 3" in capsys.readouterr().err
    assert losses(resumed) == losses(undisturbed)
    assert weights(output) == weights(tmp_path / "undisturbed")
    assert not open_folder(output).exists("_training/checkpoint.safetensors")
    assert fit(Toy(dropout=0.2, fails_at=1, fail=refuse), options(output)) == resumed


@pytest.mark.parametrize(
    ("recipe", "changes", "named"),
    [({}, {"seed": 3}, "seed was 0, is 3"), ({"data_seed": 1}, {}, "data was")],
)
def test_changed_settings_are_refused_and_lose_nothing(tmp_path, recipe, changes, named):
    fit(Toy(), options(tmp_path))
    before = weights(tmp_path)
    with pytest.raises(RelrayError, match=named):
        fit(Toy(**recipe), options(tmp_path, **changes))
    assert weights(tmp_path) == before


def test_settings_may_change_after_a_first_epoch_that_diverged(tmp_path):
    with pytest.raises(RelrayError, match="lower --learning-rate"):
        fit(Toy(), options(tmp_path, learning_rate=1e30))
    assert fit(Toy(), options(tmp_path))["epochs"] == 4


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "model.safetensors").write_text("mine")
    with pytest.raises(RelrayError, match="already holds other files"):
        fit(Toy(), options(tmp_path))
    assert [file.name for file in tmp_path.iterdir()] == ["model.safetensors"]


def test_two_runs_cannot_share_an_output(tmp_path):
    with (
        TrainingOutput.claim(Toy(), options(tmp_path)),
        pytest.raises(RelrayError, match="Another"),
    ):
        fit(Toy(), options(tmp_path))


def test_a_worker_that_cannot_see_the_output_says_so(tmp_path):
    with pytest.raises(RelrayError, match="cannot see"):
        TrainingOutput.join(str(tmp_path), Toy())


def test_the_best_epoch_is_the_one_kept(tmp_path):
    seen = []

    class PeaksEarly(Toy):
        best_by = ("max", "score")

        def validate(self, model):
            seen.append(safetensors.torch.save(model.state_dict()))
            return {"score": [math.nan, 5, 2, 3][len(seen) - 1]}

    summary = fit(PeaksEarly(), options(tmp_path))
    assert (summary["best_epoch"], summary["best"]) == (2, {"score": 5})
    assert weights(tmp_path) == seen[1] != seen[3]


def test_curves_are_tensorboard_events(tmp_path):
    summary = fit(Toy(), options(tmp_path))
    curve = {}
    for file in (tmp_path / "_training/curves").glob("*tfevents*"):
        record = file.read_bytes()
        event = Event.FromString(record[12 : 12 + struct.unpack("<Q", record[:8])[0]])
        curve[event.step] = {value.tag: value.simple_value for value in event.summary.value}["loss"]
    assert curve == pytest.approx({entry["epoch"]: entry["loss"] for entry in summary["history"]})
    assert json.loads((tmp_path / "_training/run.json").read_text())["finished"]


def test_batches_with_nothing_readable_are_skipped(tmp_path):
    summary = fit(Patchy(), options(tmp_path, batch_size=1, learning_rate=0.02))
    assert summary["best"]["loss"] < 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("auto", 0.1)])
def test_a_gpu_follows_the_cpu(tmp_path, precision, tolerance):
    on_cpu = fit(Toy(), options(tmp_path / "cpu"))
    on_gpu = fit(Toy(), options(tmp_path / "gpu", device="cuda", precision=precision))
    assert losses(on_gpu) == pytest.approx(losses(on_cpu), rel=tolerance)


def test_bf16_is_close_to_fp32_but_not_equal(tmp_path):
    exact, mixed = (fit(Toy(), options(tmp_path / p, precision=p)) for p in ("fp32", "bf16"))
    assert losses(exact) != losses(mixed) == pytest.approx(losses(exact), rel=0.1)


@given(st.integers(4, 200), st.integers(4, 50), st.integers(1, 4))
def test_workers_share_each_batch_with_nothing_lost_or_empty(count, batch_size, workers):
    examples = np.arange(count)
    batches, shares = own_shares(examples, batch_size), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranks, "world_size", lambda: workers)
        for rank in range(workers):
            patch.setattr(ranks, "rank", lambda rank=rank: rank)
            shares.append(own_shares(examples, batch_size))
    assert np.concatenate(batches).tolist() == examples.tolist()
    for batch, *parts in zip(batches, *shares, strict=True):
        assert np.concatenate(parts).tolist() == batch.tolist()
        assert min(map(len, parts)) >= 1
