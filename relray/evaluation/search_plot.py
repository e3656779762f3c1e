"""The paper's figures 3 and 4: its five queries among the generated captions, by t-SNE."""

from pathlib import Path

import numpy as np

from relray.errors import RelrayError
from relray.evaluation.search import PAPER_QUERIES, Gallery

try:
    from matplotlib.figure import Figure
    from sklearn.manifold import TSNE
except ImportError as error:
    raise RelrayError("--plot needs more packages: pip install 'relray[plot]'.") from error

PANELS = {"glove": "Mean of GloVe vectors", "rnn": "Last state of the RNN"}
WRITTEN_OUT = 30  # captions; more would hide one another


def plot_queries(gallery: Gallery, file: Path) -> None:
    captions = list(dict.fromkeys(gallery.captions))
    figure = Figure(figsize=(20, 10), layout="constrained")
    for axes, (method, title) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
        vectors = gallery.encoders.of(method)([*captions, *PAPER_QUERIES])
        layout = TSNE(metric="cosine", perplexity=min(30, len(vectors) / 3), random_state=0)
        blue, red = np.split(layout.fit_transform(vectors), [len(captions)])
        axes.scatter(*blue.T, s=10, color="tab:blue", label="generated captions")
        axes.scatter(*red.T, s=50, color="tab:red", label="queries")
        for number in range(0, len(captions), 1 + len(captions) // WRITTEN_OUT):
            axes.annotate(captions[number], blue[number], size=7, color="navy", parse_math=False)
        for query, point in zip(PAPER_QUERIES, red, strict=True):
            axes.annotate(query, point, size=9, color="darkred")
        axes.set(title=title, xticks=[], yticks=[])
        axes.legend()
    figure.savefig(file)
