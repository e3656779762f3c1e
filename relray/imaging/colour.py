"""Any of Pillow's pixel formats and colour profiles, to 8-bit sRGB."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms, TiffImagePlugin

BACKGROUND = "white"  # shows through transparent pixels
_SRGB = ImageCms.createProfile("sRGB")


def to_opaque_8_bit(image: Image.Image) -> Image.Image:
    """In mode L, RGB or CMYK, so still in the colour space that its profile describes."""
    if image.mode.startswith(("I", "F")):
        return _grey_to_8_bit(image)
    if image.has_transparency_data:
        with_alpha = image.convert("RGBA")
        flat = Image.new("RGB", image.size, BACKGROUND)
        flat.paste(with_alpha, mask=with_alpha)
        return flat.convert("L") if image.mode in ("1", "L", "LA") else flat
    if image.mode in ("L", "RGB", "CMYK"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


def _grey_to_8_bit(image: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip everything above 255 to white."""
    pixels = np.asarray(image)
    if image.mode.startswith("I;16"):
        bits = getattr(image, "tag_v2", {}).get(TiffImagePlugin.BITSPERSAMPLE, (16,))[0]
        return Image.fromarray((pixels >> (bits - 8)).astype(np.uint8))
    # 32-bit integers and floats state no range: take the first usual one that holds them.
    pixels = np.nan_to_num(pixels, posinf=0, neginf=0).astype(np.float32).clip(min=0)
    peak = float(pixels.max())
    white = next(level for level in (1, 255, 65535, peak) if level >= peak)
    return Image.fromarray((pixels * (255 / white)).round().astype(np.uint8))


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """From mode L, RGB or CMYK to RGB. Without a usable profile, the values are taken as sRGB."""
    if isinstance(profile, bytes) and (transform := _transform(profile, image.mode)):
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(maxsize=32)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        # Without its one-pixel cache, a transform can be shared among threads.
        transform = ImageCms.buildTransform(
            source, _SRGB, mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, ImageCms.PyCMSError):
        return None  # damaged, or for another colour space: viewers ignore it too
    # Most profiles are sRGB under another name. Skipping those saves time and rounding errors.
    colours = np.random.default_rng(0).integers(0, 256, (32, 32, 3), dtype=np.uint8)
    probe = Image.fromarray(colours).convert(mode)
    moved = np.asarray(transform.apply(probe), np.int16) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(moved).mean() > 0.5 else None
