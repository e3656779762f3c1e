"""The search heads and the RNN text encoder learn colours, and `eval search` measures that."""

import pytest

from relray.training.epochs import fit
from tests.swatches import swatch, views_seen  # noqa: F401

pytestmark = pytest.mark.usefixtures("views_seen")
THINGS = {"red": "tomato", "blue": "ocean", "lime": "meadow", "white": "snow"}


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setattr("relray.training.loop.train", fit)
    rows = [
        f"{swatch(tmp_path, colour, f'{colour}-{copy}')},{text},{'train' if copy else 'val'}\n"
        for colour, thing in THINGS.items()
        for copy in range(6)
        for text in (f"a {thing}", f"something {colour}")
    ]
    (tmp_path / "t.csv").write_text("image,caption,split\n" + "".join(rows))
    return "--data", tmp_path / "t.csv", tmp_path


def test_heads_learn_to_find_each_image(report, data, tmp_path):
    report("train", "search", tmp_path / "heads", *data, "--epochs", 6, "--batch-size", 8)
    asked = ("--embedder", tmp_path / "heads", "--method", "joint", "--split", "val")
    scores = report("eval", "search", *data, *asked)
    assert (scores["queries"], scores["methods"]["joint"]["R@1"]) == (8, 100)


def test_the_rnn_learns_which_captions_belong_together(report, data, tmp_path):
    def mean_rank(name, *options):
        options = (*options, "--epochs", 10, "--batch-size", 10)
        return report("train", "text-encoder", tmp_path / name, *data, *options)["best"][
            "mean_rank"
        ]

    assert mean_rank("unmoved", "--learning-rate", 1e-12) > mean_rank("trained") == 1
