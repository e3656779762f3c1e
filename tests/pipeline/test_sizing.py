import pytest
from hypothesis import given
from hypothesis import strategies as st

from relray.errors import RelrayError
from relray.pipeline import sizing
from relray.pipeline.options import RunOptions

GIB = 2**30
HEAD = {"memory": 8 * GIB}
CPUS = {"CPU": 16, "memory": 64 * GIB}
GPUS = {"CPU": 8, "GPU": 2, "memory": 32 * GIB}


def pools(live, *, largest=None, private=False, images=None, torch="2.9.0", **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sizing, "is_private", lambda: private)
        patch.setattr(sizing, "version", lambda _: torch)
        patch.setattr(sizing.nodes, "live_nodes", lambda: dict(enumerate(live)))
        patch.setattr(sizing.nodes, "head_node", lambda: ("head", live[0]))
        patch.setattr(sizing.nodes, "largest_cluster", lambda: largest)
        return sizing.size_pools(RunOptions(**options), images)


def machine(node, **options):
    return pools([node], largest=[(node, 1)], private=True, **options)


@pytest.mark.parametrize(
    ("cores", "gib", "workers", "threads"),
    [(1, 8, 1, 1), (2, 8, 2, 1), (64, 256, 64, 1), (16, 5, 4, 4), (2, 0.5, 1, 2)],
)
def test_one_worker_a_core_as_far_as_memory_goes(cores, gib, workers, threads):
    sized = machine({"CPU": cores, "memory": gib * GIB})
    assert (sized.models.initial, sized.runtime.threads) == (workers, threads)


def test_a_few_images_start_a_few_workers():
    assert machine(CPUS, images=3).models.initial == 3


@given(st.integers(1, 1000), st.integers(0, 8), st.sampled_from([1, 0.5, 0.3]))
def test_both_pools_always_fit_together(cores, gpus, share):
    node = {"CPU": cores, "GPU": gpus, "memory": cores * 2 * GIB}
    sized = machine(node, gpu_share=share)
    both = (sized.models, sized.decoders)
    assert all(pool.size_on([node]) >= pool.initial >= 1 for pool in both)
    for name, amount in node.items():
        assert sum(pool.size_on([node]) * pool.needs.get(name, 0) for pool in both) <= amount


def test_auto_takes_gpus_that_the_cluster_has_or_can_get():
    assert pools([HEAD, CPUS, GPUS]).runtime.device == "cuda"
    assert pools([HEAD], largest=[(HEAD, 1), (CPUS, 2), (GPUS, 4)]).runtime.device == "cuda"
    assert pools([HEAD, CPUS]).runtime.device == "cpu"
    assert pools([HEAD, GPUS], device="cpu").runtime.device == "cpu"
    assert machine(GPUS, torch="2.9.0+cpu").runtime.device == "cpu"


def test_pools_follow_a_cluster_from_no_gpus_up():
    models = pools([HEAD], device="cuda", gpu_share=0.3).models
    assert (models.fixed, models.initial, models.most) == (False, 1, None)
    assert models.size_on([HEAD, GPUS, GPUS, CPUS]) == 12  # three a GPU, and not 4 / 0.3


def test_decoders_keep_off_a_head_that_runs_no_model():
    assert pools([CPUS, GPUS]).decoders.label_selector == {"ray.io/node-id": "!head"}
    assert pools([HEAD, CPUS]).decoders.label_selector == {"ray.io/node-id": "!head"}
    assert machine(GPUS).decoders.label_selector is None


def test_options_fix_the_pools():
    sized = pools([HEAD, GPUS], workers=3, gpu_share=0.5, decoders=5)
    assert [(p.initial, p.most, p.fixed) for p in (sized.models, sized.decoders)] == [
        (3, 3, True),
        (5, 5, True),
    ]


@pytest.mark.parametrize(
    ("options", "arithmetic"),
    [
        ({"workers": 9}, r"9 model worker\(s\) x 1 GPU = 9 GPU, but Ray can have 8 GPU"),
        ({"workers": 9, "gpu_share": 0.6}, "5.4 GPU, but Ray can have 8 GPU .* room for 8"),
        ({"decoders": 33}, r"33 decoder\(s\) x 1 CPU = 33 CPU, but Ray can have 32 CPU"),
    ],
)
def test_what_can_never_be_scheduled_fails_with_the_arithmetic(options, arithmetic):
    with pytest.raises(RelrayError, match=arithmetic):
        pools([HEAD], largest=[(HEAD, 1), (GPUS, 4)], **options)


def test_cuda_never_falls_back_to_cpus():
    with pytest.raises(RelrayError, match="0 GPU at most"):
        machine(CPUS, device="cuda")
