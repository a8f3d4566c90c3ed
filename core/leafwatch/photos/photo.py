"""A photo, decoded upright and no larger than the job needs."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from leafwatch.arrays import Pixels
from leafwatch.diagnosis import Box
from leafwatch.errors import PhotoError

MAX_PIXELS = 250_000_000
_SMALL = 300_000
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF")
_ORIENTATION = 0x0112
_PAPER = (235, 235, 235)

Image.MAX_IMAGE_PIXELS = None  # Pillow's own limit refuses 200 MP phones; MAX_PIXELS replaces it.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")  # odd EXIF is no matter


class Photo:
    """A picture file, its bytes, or an RGB array. Reading it raises `PhotoError`."""

    def __init__(self, source: str | Path | bytes | Pixels) -> None:
        self._source = source
        self._decoded: Pixels | None = None
        if isinstance(source, np.ndarray):
            if source.dtype != np.uint8 or source.shape[2:] != (3,) or not source.size:
                raise PhotoError(
                    f"expected height x width x 3 bytes, got {source.shape} {source.dtype}"
                )
            self._decoded = source
            self.height, self.width = source.shape[:2]
            return
        with self._opened() as image:
            if image.width * image.height > MAX_PIXELS:
                raise PhotoError(
                    f"the picture is {image.width} x {image.height} pixels, "
                    f"past the limit of {MAX_PIXELS // 10**6} megapixels"
                )
            if image.format in ("JPEG", "MPO") and image.width * image.height > _SMALL:
                turned = image.getexif().get(_ORIENTATION) in (5, 6, 7, 8)
                self.width, self.height = image.size[::-1] if turned else image.size
            else:  # only a large JPEG decodes faster at a smaller size
                self._decoded = _upright_rgb(image)
                self.height, self.width = self._decoded.shape[:2]

    @property
    def box(self) -> Box:
        return 0, 0, self.width, self.height

    def pixels(self, scale: float = 1) -> Pixels:
        """The whole upright picture, at `scale` times its full size or larger."""
        scale = min(1, scale)
        if self._decoded is None or self._decoded.shape[1] < int(self.width * scale):
            self._decoded = None
            with self._opened() as image:
                image.draft(
                    "RGB", (math.ceil(image.width * scale), math.ceil(image.height * scale))
                )
                self._decoded = _upright_rgb(image)
        return self._decoded

    def crop(self, box: Box, side: int) -> Pixels:
        """The pixels in `box`, at least `side` each way where the photo has that many."""
        left, top, right, bottom = box
        # A tenth short of `side` is not worth decoding four times the pixels.
        pixels = self.pixels(0.9 * side / min(right - left, bottom - top))
        across, down = pixels.shape[1] / self.width, pixels.shape[0] / self.height
        return pixels[
            int(top * down) : math.ceil(bottom * down),
            int(left * across) : math.ceil(right * across),
        ]

    def thumbnail(self, longest: int) -> Pixels:
        """The whole picture, its longer side at most `longest`."""
        return shrink(self.pixels(longest / max(self.width, self.height)), longest)

    @contextmanager
    def _opened(self) -> Iterator[Image.Image]:
        assert not isinstance(self._source, np.ndarray)
        try:
            with (
                io.BytesIO(self._source)
                if isinstance(self._source, bytes)
                else open(self._source, "rb") as file
            ):
                start = file.read(12)
                if not start:
                    raise PhotoError("the file is empty")
                formats = _heif_formats() if start[4:8] == b"ftyp" else _FORMATS
                with Image.open(file, formats=formats) as image:
                    yield image
        except UnidentifiedImageError:
            raise PhotoError(
                "not a JPEG, PNG, WebP, TIFF, BMP, GIF or HEIC picture, or cut off"
            ) from None
        except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
            cause = (
                getattr(error, "strerror", None) or f"the picture is damaged or cut off ({error})"
            )
            raise PhotoError(cause) from error


def _heif_formats() -> tuple[str, ...]:
    try:
        from pillow_heif import register_heif_opener
    except ModuleNotFoundError:
        raise PhotoError("reading HEIC needs pillow-heif: pip install pillow-heif") from None
    Image.init()
    register_heif_opener()
    return tuple(name for name in ("AVIF", "HEIF") if name in Image.OPEN)


def _upright_rgb(image: Image.Image) -> Pixels:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode == "CMYK" and image.info.get("icc_profile"):
        from PIL import ImageCms

        inks = io.BytesIO(image.info["icc_profile"])
        image = (
            ImageCms.profileToProfile(image, inks, ImageCms.createProfile("sRGB"), outputMode="RGB")
            or image
        )
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, _PAPER), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    """Scale to exactly this size without aliasing."""
    # Halving bilinearly averages each 2 x 2 block, several times faster than the area filter.
    while True:
        across, down = (
            2 if has >= 1.7 * wanted else 1
            for has, wanted in zip(pixels.shape[1::-1], (width, height), strict=True)
        )
        if across == down == 1:
            return np.asarray(cv2.resize(pixels, (width, height)), np.uint8)
        size = -(-pixels.shape[1] // across), -(-pixels.shape[0] // down)
        pixels = np.asarray(cv2.resize(pixels, size), np.uint8)


def shrink(pixels: Pixels, longest: int) -> Pixels:
    """The picture with its longer side at most `longest`."""
    height, width = pixels.shape[:2]
    scale = longest / max(height, width)
    if scale >= 1:
        return pixels
    return resize(pixels, max(1, round(width * scale)), max(1, round(height * scale)))


def encode_jpeg(pixels: Pixels, quality: int = 85) -> bytes:
    """An RGB picture as a JPEG file."""
    options = [cv2.IMWRITE_JPEG_QUALITY, quality]
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def encode_png(pixels: Pixels) -> bytes:
    """A mask or an RGB picture as a PNG file."""
    return cv2.imencode(".png", pixels if pixels.ndim == 2 else pixels[..., ::-1])[1].tobytes()
