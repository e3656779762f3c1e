"""From the bytes of an image file to an upright RGB picture, no larger than is needed."""

import io
import re
import warnings
from dataclasses import dataclass
from datetime import datetime

import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from relray.errors import ImageError
from relray.imaging.colour import to_opaque_8_bit, to_srgb

MAX_PIXELS = 250_000_000  # phones reach 200 million
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "AVIF", "HEIF")

# What turns a picture upright, by its EXIF orientation. From 5 on, width and height swap.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", module=r"PIL\.")  # odd metadata, which would flood a run's log


@dataclass(frozen=True)
class Picture:
    image: Image.Image  # upright sRGB, perhaps reduced
    width: int  # of the original, upright
    height: int
    format: str  # one of FORMATS
    taken_at: datetime | None  # by the camera's clock, which knows no time zone


def decode(data: bytes, min_side: int | None = None) -> Picture:
    """The first frame, reduced by up to 8 times while its shorter side stays at least `min_side`.

    Every format is reduced by the same factor, but only JPEG can skip the work of the full size.
    """
    if not data:
        raise ImageError("empty", "The file is empty.")
    try:
        return _decode(data, min_side)
    except ImageError:
        raise
    except (Image.DecompressionBombError, MemoryError) as error:
        raise _too_large() from error
    except Exception as error:  # the decoders raise all sorts on damaged files
        if _is_cut_short(data, error):
            raise ImageError("truncated", "The file ends before its picture does.") from error
        if isinstance(error, UnidentifiedImageError):
            raise ImageError("undecodable", f"It is none of {', '.join(FORMATS)}.") from error
        raise ImageError("undecodable", f"It is damaged: {' '.join(str(error).split())}") from error


def _decode(data: bytes, min_side: int | None) -> Picture:
    file = Image.open(io.BytesIO(data), formats=FORMATS)
    width, height = file.size
    if width * height > MAX_PIXELS:
        raise _too_large()
    factor = next((n for n in (8, 4, 2) if min_side and min(file.size) // n >= min_side), 1)
    is_jpeg = file.format in ("JPEG", "MPO")
    if is_jpeg:
        file.draft(None, (width // factor, height // factor))
    file.load()
    orientation, taken_at = _read_exif(file)  # after loading, which turns TIFF and HEIF itself
    if not is_jpeg:
        width, height = file.size

    image = to_opaque_8_bit(file)
    if orientation in _UPRIGHT:
        image = image.transpose(_UPRIGHT[orientation])
        width, height = (height, width) if orientation >= 5 else (width, height)
    if factor > 1 and not is_jpeg:
        image = image.reduce(factor)
    image = to_srgb(image, file.info.get("icc_profile"))
    # A plain image: it holds on to none of the file's bytes, and has no metadata to apply twice.
    image = image.copy() if image is file else image
    image.info = {}
    return Picture(image, width, height, "JPEG" if is_jpeg else str(file.format), taken_at)


def _read_exif(file: Image.Image) -> tuple[int, datetime | None]:
    orientation = 1
    try:
        exif = file.getexif()
        orientation = int(exif.get(ExifTags.Base.Orientation, 1))
        taken = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal, "")
        year, month, day, hour, minute, second = map(int, re.findall(r"\d+", taken)[:6])
        return orientation, datetime(year, month, day, hour, minute, second)
    except Exception:  # absent or damaged metadata, in a picture that is fine
        return orientation, None


def _too_large() -> ImageError:
    return ImageError("too_large", f"It has more than the limit of {MAX_PIXELS:,} pixels.")


def _is_cut_short(data: bytes, error: Exception) -> bool:
    """Whether the container points past its end, or else the decoder ran out of bytes."""
    end = 0
    if data[8:12] == b"WEBP":
        end = 8 + int.from_bytes(data[4:8], "little")
    elif data.startswith((b"II*\0", b"MM\0*")):  # TIFF's directory often comes last
        end = int.from_bytes(data[4:8], "little" if data.startswith(b"II") else "big")
    elif data[4:8] == b"ftyp":  # AVIF and HEIF: boxes, each starting with its length
        while end < len(data) and (length := int.from_bytes(data[end : end + 4], "big")) >= 8:
            end += length
    return end > len(data) or "truncated" in str(error).lower()
