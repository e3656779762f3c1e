"""The search box, with the shipped text models."""

from tests.search.conftest import scene, write_library  # noqa: F401


def test_text_ranks_the_images_that_pass_the_filters(serve, write_library, tmp_path):  # noqa: F811
    client = serve(write_library(tmp_path / "out"))
    assert client.names(q="someone surfing at sea", limit=1) == "s"
    assert sorted(client.names(q="someone surfing at sea", triplet="person,ride,*")) == ["c", "r"]
    assert "check the spelling" in client.get("/api/search", 400, q="qzxqzx")["error"]
