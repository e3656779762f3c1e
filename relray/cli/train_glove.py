"""`relray train glove`."""

from typing import Any

import click

from relray.cli.app import train
from relray.cli.train_options import train_options
from relray.training.options import TrainOptions

_COUNT = click.IntRange(min=1)


@train.command("glove")
@click.argument("corpus", nargs=-1, required=True)
@click.option("--dimensions", type=_COUNT, default=300, help="With --init, its own are used.")
@click.option("--window", type=_COUNT, default=10, help="Words on each side that count as near.")
@click.option("--min-count", type=_COUNT, default=5, help="Rarer words get no vector.")
@click.option("--max-words", type=_COUNT, default=50_000, help="The commonest are kept.")
@train_options(epochs=20, batch_size=8192, learning_rate=0.05)
def glove(
    corpus: tuple[str, ...], dimensions: int, options: TrainOptions, **counting: int
) -> dict[str, Any]:
    """Learn word vectors from CORPUS: text files, a sentence a line, or files of captions."""
    from relray.cluster.session import connect
    from relray.datasets.corpora import read_corpus
    from relray.models.word_vectors import WordVectors
    from relray.training import loop
    from relray.training.cooccurrence import count_cooccurrences
    from relray.training.glove import GloveRecipe

    start = WordVectors.load(options.init) if options.init else None
    lines = read_corpus(corpus)
    with connect(options.address):
        counts = count_cooccurrences(lines, **counting)
        return loop.train(GloveRecipe(counts, dimensions, start), options)
