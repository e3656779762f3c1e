import pytest
import torch

from relray.errors import RelrayError
from relray.pipeline.stages import analyze


def test_a_batch_that_exhausts_gpu_memory_is_split():
    def analyzer(batch):
        if sum(batch) > 10:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return [{"caption": size} for size in batch]

    found = analyze(analyzer, [4, 5, 6, 11, 1, 2, 9])
    assert [row.get("caption") for row in found] == [4, 5, 6, None, 1, 2, 9]
    assert found[3] == {
        "error_kind": "model",
        "error_message": "OutOfMemoryError: CUDA out of memory",
    }


def test_a_failure_of_the_models_themselves_blames_no_image():
    def analyzer(batch):
        raise RelrayError("These weights are damaged.")

    with pytest.raises(RelrayError):
        analyze(analyzer, [1, 2])
