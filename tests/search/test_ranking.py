from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import relray
from relray.search.edges import Pattern
from relray.search.index import PartIndex
from relray.search.ranking import Query, rank
from relray.tables.output import Output
from tests import made_up


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    commits = (made_up.many_results(start, 1500, dimensions=32) for start in (0, 1500))
    return made_up.write_output(tmp_path_factory.mktemp("many"), commits)


@pytest.fixture(scope="module")
def library(many):
    with relray.open(many) as opened:
        yield opened


def either(names):
    return st.sampled_from([*names, "*"])


@given(st.tuples(either(made_up.LABELS), either(made_up.PREDICATES), either(made_up.LABELS)))
def test_triplets_agree_with_sql(library, triplet):
    expected = library.snapshot().sql(
        "select uri, max(score) as score from relationships where subject_label glob ? "
        "and predicate glob ? and object_label glob ? group by uri "
        "order by score desc, uri limit 25",
        list(triplet),
    )
    found = library.search(triplets=[triplet], top=25).select(["uri", "score"])
    assert found.to_pylist() == expected.to_pylist()


@pytest.mark.parametrize("share", [1.0, 0.3, 0.01])
def test_the_index_keeps_the_exact_top_ten_under_any_filter(many, share):
    """A large bonus for an edge also lifts images that the vectors alone would not shortlist."""
    output, rng = Output(many), np.random.default_rng(0)
    snapshot = output.snapshot()
    parts = [PartIndex(output, snapshot, part) for part in snapshot.parts]
    for part in parts:
        part.load("joint", encoders=None)
    stored = snapshot.sql(
        "select uri, embedding, (select coalesce(max(score), 0) from relationships r "
        "where r.uri = e.uri and predicate = 'ride') as riding from embeddings e order by uri"
    ).to_pydict()
    vectors, uris = np.array(stored["embedding"]), np.array(stored["uri"])

    kept = []
    with ThreadPoolExecutor(2) as pool:
        for weight in [0, 1] * 10:
            vector, mask = rng.normal(size=32).astype(np.float32) / 6, rng.random(len(uris)) < share
            exact = np.where(mask, vectors @ vector + weight * np.array(stored["riding"]), -np.inf)
            preferred = [Pattern(None, {"ride"}, None)] * weight
            query = Query(vectors={"joint": vector}, preferred=preferred, edge_weight=weight)
            masks = [np.isin(part.rows["uri"].to_pylist(), uris[mask]) for part in parts]
            found = rank(parts, masks, query, 10, pool)["uri"].to_pylist()
            assert set(found) <= set(uris[mask])
            kept.append(np.isin(uris[np.argsort(-exact)[:10]], found).mean())
    assert np.mean(kept) >= 0.95
