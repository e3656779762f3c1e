import pytest

from relray.errors import RelrayError
from relray.training import placement
from relray.training.placement import choose, place
from tests.training.toy import options

HEAD, CPU, GPU = {"CPU": 0}, {"CPU": 8}, {"CPU": 4, "GPU": 1}


@pytest.mark.parametrize(
    ("nodes", "changes", "resources"),
    [
        ([(HEAD, 1), (CPU, 2)], {"workers": 2}, {"CPU": 8}),
        ([(HEAD, 1), (CPU, 2)], {"workers": 3}, {"CPU": 4}),
        ([(CPU, 1), (GPU, 1)], {"device": "auto"}, {"GPU": 1}),
        ([(CPU, 1), (GPU, 1)], {"device": "cpu"}, {"CPU": 8}),
        ([(CPU, 1)], {"device": "cuda"}, {"GPU": 1}),
    ],
)
def test_what_a_worker_asks_for(monkeypatch, nodes, changes, resources):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert choose(options("out", **changes), nodes).resources == resources


def test_omp_num_threads_is_respected(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert choose(options("out"), [(CPU, 1)]).threads == 3


def test_it_waits_for_nodes_that_can_come_and_refuses_those_that_cannot(monkeypatch, capsys):
    monkeypatch.setattr(placement, "live_nodes", lambda: {"head": HEAD})
    monkeypatch.setattr(placement, "largest_cluster", lambda: [(HEAD, 1), (GPU, 4)])
    assert place(options("out", workers=4, device="auto")).on_gpu
    assert "Waiting" in capsys.readouterr().err
    with pytest.raises(RelrayError, match=r"5 worker\(s\) with 1 GPU each.* room for 4"):
        place(options("out", workers=5, device="auto"))
