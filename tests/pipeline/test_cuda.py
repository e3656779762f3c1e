"""The whole job with the real models, on a GPU, against fp32 on the CPU."""

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data

import relray
from tests.pipeline.harness import rows

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for name in ("astronaut", "chelsea", "coffee", "camera", "rocket"):
        Image.fromarray(getattr(data, name)()).save(folder / f"{name}.png")
    return folder


@pytest.fixture(scope="module")
def reference(photos, tmp_path_factory):
    output = tmp_path_factory.mktemp("cpu")
    relray.run(photos, output, device="cpu", precision="fp32")
    return output


def assert_sure_objects_are_in(found, expected, score, pixels):
    sure = rows(expected, "select * from objects where score > 0.9")
    others = rows(found, "select * from objects")
    assert sure
    for one in sure:
        assert any(
            (one["uri"], one["label"]) == (other["uri"], other["label"])
            and abs(one["score"] - other["score"]) < score
            and all(abs(one[edge] - other[edge]) < pixels for edge in ("x1", "y1", "x2", "y2"))
            for other in others
        ), one


@pytest.mark.parametrize(
    ("precision", "score", "pixels", "cosine"),
    [("fp32", 1e-3, 0.5, 0.9999), ("auto", 0.1, 12, 0.98)],
)
def test_cuda_agrees_with_the_cpu(photos, reference, tmp_path, precision, score, pixels, cosine):
    summary = relray.run(photos, tmp_path, device="cuda", precision=precision)
    assert (summary["device"], summary["processed"]) == ("cuda", 5)
    assert_sure_objects_are_in(tmp_path, reference, score, pixels)
    assert_sure_objects_are_in(reference, tmp_path, score, pixels)
    ours, theirs = (
        np.array([row["embedding"] for row in rows(output, "from embeddings order by uri")])
        for output in (tmp_path, reference)
    )
    assert (ours * theirs).sum(axis=1).min() > cosine
    if precision == "fp32":
        for query in (
            "select caption from captions order by uri",
            "select uri, subject_label, predicate, object_label from relationships order by all",
        ):
            assert rows(tmp_path, query) == rows(reference, query)
