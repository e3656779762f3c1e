import pytest

from relray.storage.folder import open_folder


@pytest.fixture(params=["local", "s3"])
def folder(request, tmp_path):
    root = tmp_path if request.param == "local" else f"s3://{request.getfixturevalue('bucket')}"
    return open_folder(f"{root}/cats")


def test_files_are_written_listed_moved_and_deleted(folder):
    open_folder(f"{folder.uri}-old").write("other", b"")
    assert list(folder.names()) == []
    folder.write("a/b #?+%20.txt", b"0123456789")
    folder.move("a/b #?+%20.txt", "c/d")
    assert list(folder.names()) == ["c/d"] and folder.child("c").read("d") == b"0123456789"
    with folder.open("c/d") as file:
        file.seek(-4, 2)
        assert (file.read(3), file.read(), file.read(1)) == (b"678", b"9", b"")
    for _ in range(2):
        folder.delete("c/d")
    assert not folder.exists("c/d")


def test_a_missing_file_is_the_same_error_everywhere(folder):
    for attempt in (folder.read, folder.open, lambda name: folder.move(name, "other")):
        with pytest.raises(FileNotFoundError):
            attempt("missing")


def test_a_write_that_fails_leaves_the_old_file(folder):
    folder.write("file", b"old")
    with pytest.raises(ZeroDivisionError), folder.create("file") as path:
        path.write_bytes(b"new")
        raise ZeroDivisionError
    assert {name: folder.read(name) for name in folder.names()} == {"file": b"old"}


def test_a_tree_goes_up_and_comes_down(folder, tmp_path):
    (tmp_path / "up/inner").mkdir(parents=True)
    (tmp_path / "up/inner/file").write_bytes(b"weights")
    folder.upload(tmp_path / "up")
    folder.download(tmp_path / "down")
    assert (tmp_path / "down/inner/file").read_bytes() == b"weights"
