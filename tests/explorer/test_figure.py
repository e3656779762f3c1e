import numpy as np
import pytest
from PIL import Image, ImageColor

from relray.explorer.figure import MARGIN, PHOTO_SIDE
from relray.explorer.scenes import COLOURS
from relray.storage.uris import image_id
from tests import made_up


def where_is(colour, file):
    """The columns of the figure that hold the colour."""
    pixels = np.asarray(Image.open(file))
    return np.flatnonzero((pixels == ImageColor.getrgb(colour)).all(-1).any(0))


def test_boxes_and_nodes_share_colours_and_obey_the_score(cli, output, rows, tmp_path):
    file = tmp_path / "figure.png"
    assert cli("show", output, "a.jpg", "-o", file).code == 0
    columns = where_is(COLOURS[1], file) - MARGIN  # the horse, from 220 to 380 of 640
    on_photo = columns[columns < PHOTO_SIDE] * 640 / PHOTO_SIDE
    assert (on_photo.min(), on_photo.max()) == pytest.approx((220, 380), abs=2)
    assert columns.max() > PHOTO_SIDE
    assert cli("show", output, image_id(rows[0]["uri"]), "-o", file, "--min-score", 0.95).code == 0
    assert (len(where_is(COLOURS[0], file)) > 0, len(where_is(COLOURS[1], file))) == (True, 0)


def test_odd_names_and_empty_scenes(cli, output, rows, tmp_path):
    for row in rows[2:4]:
        assert cli("show", output, row["uri"], "-o", tmp_path / "figure.pdf").code == 0
        assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")


def test_refusals_name_the_cause_and_write_nothing(cli, output, rows, photos, tmp_path):
    made_up.write_output(output, [made_up.result("/elsewhere/b.jpg")])
    original, file = (photos / "a.jpg").read_bytes(), tmp_path / "figure.png"
    for image, target, cause in [
        ("z.jpg", file, "is not in the output"),
        ("b.jpg", file, "give its whole URI"),
        (rows[4]["uri"], file, "truncated"),
        ("elsewhere/b.jpg", file, "No such file"),
        ("a.jpg", tmp_path / "figure.doc", ".png"),
        ("a.jpg", photos / "a.jpg", "the image itself"),
    ]:
        outcome = cli("show", output, image, "-o", target)
        assert (outcome.code, cause in outcome.err) == (1, True), outcome.err
    assert ((photos / "a.jpg").read_bytes(), file.exists()) == (original, False)
