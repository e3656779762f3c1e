"""The uint8 arrays that the networks read. Each shape depends on that one image alone."""

import math

import numpy as np
import torch
from PIL import Image

SQUARE_SIDE = 224
STRIDE = 32  # a detector's backbone sees the image in cells of this many pixels
MAX_STRETCH = 1333 / 800  # DETR's cap on the longer side, relative to the shorter
MAX_AREA = 4 / 3  # of side x side: a wide photo costs no more than a usual one


def square_view(image: Image.Image) -> np.ndarray:
    """The whole image squashed to [224, 224, 3], for an image encoder."""
    return _resized(image, (SQUARE_SIDE, SQUARE_SIDE), "bicubic")


def detector_size(size: tuple[int, int], side: int) -> tuple[int, int]:
    """(width, height) with the shorter near `side`, in whole cells so that shapes are few."""
    scale = side * min(1 / min(size), MAX_STRETCH / max(size), (MAX_AREA / math.prod(size)) ** 0.5)
    width, height = (max(1, round(length * scale / STRIDE)) * STRIDE for length in size)
    return width, height


def detector_view(image: Image.Image, side: int) -> np.ndarray:
    """The whole image as [height, width, 3], never padded: padding changes DETR's answer."""
    return _resized(image, detector_size(image.size, side), "bilinear")


def _resized(image: Image.Image, size: tuple[int, int], mode: str) -> np.ndarray:
    """Pillow's result, to within two levels, in a third of its time or less."""
    pixels = torch.from_numpy(np.array(image))[None].permute(0, 3, 1, 2)
    pixels = torch.nn.functional.interpolate(pixels, size[::-1], mode=mode, antialias=True)
    return pixels[0].permute(1, 2, 0).numpy()
