"""Decoding, resizing and cropping one image, held as `[height, width, channels]`."""

import io
from pathlib import Path

import numpy as np

from auditor.data.files import reading, refuse_placeholder
from auditor.data.preprocess import Preprocess, Size
from auditor.errors import DataError
from auditor.values import Array

MODES = {1: "L", 3: "RGB", 4: "RGBA"}
# Pillow would hand some other formats, such as EPS, to outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")


def decode(encoded: Path | bytes, channels: int, name: str) -> Array:
    """An upright 8-bit image. Transparency is dropped, as torchvision and transformers do."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    with reading(name):
        data = encoded if isinstance(encoded, bytes) else encoded.read_bytes()
    refuse_placeholder(data[:512], name)
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as stored:
            image = ImageOps.exif_transpose(stored)
            if image.mode.startswith("I;16") or (image.mode, stored.format) == ("I", "PPM"):
                # Pillow's own conversion clips at 255, which would turn the picture white.
                image = Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
            if image.mode in ("I", "F"):
                raise ValueError("its 32-bit pixels have no known range")
            if image.mode == "P":
                image = image.convert("RGBA")
            pixels = np.asarray(image.convert(MODES[channels]))
    except Exception as error:  # Pillow's decoders raise nearly every kind on damaged files.
        unknown = isinstance(error, UnidentifiedImageError)
        cause = f"it is damaged, or not one of {', '.join(_FORMATS)}" if unknown else error
        raise DataError(f"{name} is not a readable image: {cause}; replace or remove it") from None
    return pixels.reshape(*pixels.shape[:2], channels)


def pair(size: Size) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size


def final_size(size: tuple[int, int], preprocess: Preprocess) -> tuple[int, int]:
    return pair(preprocess.crop) if preprocess.crop else _resized(size, preprocess.resize)


def resize_and_crop(image: Array, preprocess: Preprocess) -> Array:
    size = _resized((image.shape[0], image.shape[1]), preprocess.resize)
    if size != image.shape[:2]:
        image = _resize(image, size, preprocess.interpolation)
    if preprocess.crop:
        for axis, length in enumerate(pair(preprocess.crop)):
            image = _crop(image, axis, length, preprocess.crop_rounding)
    return image


def _resized(size: tuple[int, int], resize: Size | None) -> tuple[int, int]:
    if not isinstance(resize, int):
        return resize or size
    longer = int(resize * max(size) / min(size))
    return (resize, longer) if size[0] <= size[1] else (longer, resize)


def _resize(image: Array, size: tuple[int, int], interpolation: str) -> Array:
    from PIL import Image

    whole = image.dtype.kind in "biu"
    eight_bit = image.dtype == np.uint8 or (whole and image.min() >= 0 and image.max() <= 255)
    image = image.astype(np.uint8 if eight_bit else np.float32, copy=False)
    method = Image.Resampling[interpolation.upper()]
    if eight_bit and image.shape[2] == 3:
        return np.asarray(Image.fromarray(image).resize(size[::-1], method))
    planes = [Image.fromarray(plane) for plane in np.moveaxis(image, 2, 0)]
    resized = np.stack([np.asarray(plane.resize(size[::-1], method)) for plane in planes], axis=2)
    return np.rint(resized).astype(np.int64) if whole and not eight_bit else resized


def _crop(image: Array, axis: int, length: int, rounding: str) -> Array:
    """The middle of one axis, padded with zeros if it is too short."""
    margin = image.shape[axis] - length
    if margin >= 0:
        start = margin // 2 if rounding == "down" else round(margin / 2)
        return image[start : start + length] if axis == 0 else image[:, start : start + length]
    before = -(margin // 2) if rounding == "down" else -margin // 2
    padding = [(0, 0)] * 3
    padding[axis] = (before, -margin - before)
    return np.pad(image, padding)
