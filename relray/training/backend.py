"""Has Ray Train leave torch's set-up to `process_group`.

Ray's controller loads this file. Without torch in it, training starts seconds sooner.
"""

from ray.train.backend import Backend, BackendConfig


class _SharedGpus(Backend):
    share_cuda_visible_devices = True  # NCCL needs to see its neighbours on the node


class NoTorchSetUp(BackendConfig):
    backend = None  # `TorchTrainer` expects the attribute

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedGpus
