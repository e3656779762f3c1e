import json

from tests import made_up
from tests.search.conftest import edge


def test_results_go_to_stdout_and_notes_to_stderr(cli, output):
    done = cli("search", output, "a", "horse", "--triplet", "man,riding,*", "--top", 1)
    assert done.code == 0
    assert done.out.split("  ")[1:] == [
        "/photos/rider.jpg",
        "a man riding a horse in a field",
        "[person ride horse]\n",
    ]
    assert done.err == "Edges that match: person, ride, *\n"


def test_json_is_the_table(cli, output, library):
    done = cli("search", output, "pizza", "--method", "glove", "--json")
    assert json.loads(done.out) == library.search("pizza", method="glove").to_pylist()


def test_no_match_is_no_failure_but_no_query_is(cli, output):
    nothing = cli("search", output, "--where", "width < 0")
    assert (nothing.code, nothing.out, nothing.err) == (0, "", "No image matches.\n")
    empty = cli("search", output, "")
    assert (empty.code, empty.out, empty.err.count("\n")) == (1, "", 1)


def test_a_name_cannot_steer_the_terminal(cli, tmp_path):
    row = made_up.result("/é\x1b[2J\n[red].jpg", relationships=[edge("dog,on,car")], caption=None)
    done = cli("search", made_up.write_output(tmp_path, [row]), "--triplet", "dog,*,*")
    assert done.out == "0.800  /é\\x1b[2J\\n[red].jpg  [dog on car]\n"
