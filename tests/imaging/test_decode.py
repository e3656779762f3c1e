import struct
import zlib
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, ImageOps

from relray.errors import ImageError
from relray.imaging.decode import FORMATS, decode
from tests.pictures import encoded, scene

LOSSLESS = {"PNG": {}, "TIFF": {"compression": "tiff_lzw"}, "BMP": {}, "WEBP": {"lossless": True}}


def pixels(data, min_side=None):
    return np.asarray(decode(data, min_side).image, dtype=int)


def distance(first, second):
    return np.abs(np.asarray(first, dtype=int) - np.asarray(second, dtype=int)).mean()


def kind_of_failure(data):
    with pytest.raises(ImageError) as failure:
        decode(data)
    return failure.value.kind


def exif_with(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_gives_the_picture(format):
    picture = decode(
        encoded(scene(), format, quality=95) if format != "TIFF" else encoded(scene(), format)
    )
    assert (picture.width, picture.height, picture.format) == (48, 32, format)
    assert picture.image.mode == "RGB"
    assert distance(picture.image, scene()) < 8


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([None, 4, 16]))
def test_lossless_forms_give_the_same_pixels(width, height, min_side):
    image = scene(width, height)
    forms = [encoded(image, format, **options) for format, options in LOSSLESS.items()]
    forms.append(encoded(image.convert("RGBA")))
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    forms.append(encoded(image, icc_profile=srgb))
    forms.append(encoded(image.transpose(Image.Transpose.ROTATE_90), exif=exif_with(6)))
    assert all(np.array_equal(pixels(form, min_side), pixels(forms[0], min_side)) for form in forms)


def test_forms_of_a_grey_picture_give_the_same_pixels():
    grey = scene().convert("L")
    values = np.asarray(grey)
    sixteen = Image.fromarray(values.astype(np.uint16) * 257)
    forms = [
        *(encoded(grey.convert(mode)) for mode in ("L", "LA", "P", "RGB")),
        encoded(grey, "GIF"),
        encoded(sixteen),
        encoded(sixteen, "TIFF"),
        encoded(Image.fromarray((values.astype(np.uint16) * 257).astype(">u2")), "TIFF"),
        encoded(Image.fromarray(values.astype(np.int32) * 257), "TIFF"),
        encoded(Image.fromarray(values.astype(np.float32) / 255), "TIFF"),
    ]
    for form in forms:
        assert np.array_equal(pixels(form), np.dstack([values] * 3))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_turned_upright_once(format, orientation):
    stored = scene()
    stored.info["exif"] = exif_with(orientation).tobytes()
    expected = ImageOps.exif_transpose(stored)
    picture = decode(encoded(scene(), format, exif=exif_with(orientation).tobytes()))
    assert (picture.width, picture.height) == picture.image.size == expected.size
    assert distance(picture.image, expected) < 12


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize(
    ("min_side", "size"),
    [(None, (803, 1201)), (402, (803, 1201)), (200, (201, 301)), (9, (101, 151))],
)
def test_reduction_keeps_the_least_side_and_the_original_size(format, min_side, size):
    picture = decode(encoded(scene(1201, 803), format, exif=exif_with(8)), min_side)
    assert (picture.image.size, picture.width, picture.height) == (size, 803, 1201)
    assert distance(picture.image, scene(1201, 803).rotate(90, expand=True).resize(size)) < 3


def test_transparent_pixels_are_white_whatever_colour_they_hide():
    assert pixels(encoded(Image.new("RGBA", (1, 1), (9, 90, 9, 0)))).tolist() == [[[255] * 3]]
    assert pixels(encoded(Image.new("P", (1, 1)), "GIF", transparency=0)).tolist() == [[[255] * 3]]
    assert pixels(encoded(Image.new("LA", (1, 1), (0, 51)))).tolist() == [[[204] * 3]]


def test_cmyk_is_not_inverted():
    assert distance(pixels(encoded(scene().convert("CMYK"), "JPEG", quality=95)), scene()) < 4


def test_a_profile_is_applied_and_a_damaged_one_is_ignored():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_is_blue = srgb.replace(b"rXYZ", b"swap").replace(b"bXYZ", b"rXYZ").replace(b"swap", b"bXYZ")
    swapped = np.asarray(scene())[..., ::-1]
    assert distance(pixels(encoded(scene(), icc_profile=red_is_blue)), swapped) < 1
    assert distance(pixels(encoded(scene(), icc_profile=srgb[:200])), scene()) == 0


@pytest.mark.parametrize("format", ["GIF", "TIFF", "WEBP", "PNG", "MPO"])
def test_the_first_frame_of_many(format):
    data = encoded(scene(), format, save_all=True, append_images=[scene(seed=1)])
    assert distance(pixels(data), scene()) < 12


def test_a_long_strip():
    assert decode(encoded(scene(20_000, 40), "JPEG"), 800).image.size == (20_000, 40)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("2021:03:04 05:06:07", datetime(2021, 3, 4, 5, 6, 7)), ("0000:00:00 00:00:00", None)],
)
def test_when_it_was_taken(text, expected):
    exif = exif_with(6)
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = text
    picture = decode(encoded(scene(), "JPEG", exif=exif))
    assert (picture.taken_at, picture.width) == (expected, 32)


def test_damaged_metadata_does_not_spoil_the_picture():
    assert decode(encoded(scene(), exif=b"Exif\0\0nonsense")).width == 48


@pytest.mark.parametrize("format", FORMATS)
def test_half_a_file_is_truncated(format):
    data = encoded(Image.effect_noise((96, 96), 60).convert("RGB"), format)
    assert kind_of_failure(data[: len(data) // 2]) == "truncated"


def test_empty_and_foreign_files():
    assert kind_of_failure(b"") == "empty"
    assert kind_of_failure(b"<html>Not found</html>") == "undecodable"
    assert kind_of_failure(encoded(scene(), "EPS")) == "undecodable"  # would start Ghostscript


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [16_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    data = bytearray(encoded(scene()))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    assert kind_of_failure(bytes(data)) == "too_large"


@given(st.sampled_from(["JPEG", "PNG", "WEBP", "GIF"]), st.integers(24, 200), st.binary(max_size=8))
def test_damage_gives_a_picture_or_an_image_error(format, position, noise):
    data = encoded(scene(), format)
    try:
        assert decode(data[:position] + noise + data[position + 4 :]).image.mode == "RGB"
    except ImageError as error:
        assert error.kind in ("truncated", "undecodable", "too_large")


def test_public_samples(public_data):
    pictures = {
        path.name: decode(path.read_bytes(), 300) for path in (public_data / "formats").iterdir()
    }
    assert {picture.image.mode for picture in pictures.values()} == {"RGB"}
    for number in (0, 2, 3, 6, 8):
        assert (
            distance(pictures[f"Landscape_{number}.jpg"].image, pictures["Landscape_1.jpg"].image)
            < 6
        )
    for name in ("hopper.avif", "hopper.gif", "hopper.webp", "hopper_lzw.tif"):
        assert distance(pictures[name].image, pictures["hopper.bmp"].image) < 12
    assert (pictures["arrow.heic"].width, pictures["arrow.heic"].height) == (3024, 4032)
    assert pictures["DSCN0010.jpg"].taken_at == datetime(2008, 10, 22, 16, 28, 39)
    assert 100 < np.mean(pictures["basn0g16.png"].image) < 200


@pytest.mark.slow
@pytest.mark.parametrize("format", ["JPEG", "BMP"])
def test_fifty_megapixels(format):
    picture = decode(encoded(scene(8660, 5774), format), 720)
    assert (picture.width, picture.height, picture.image.size) == (8660, 5774, (1083, 722))
