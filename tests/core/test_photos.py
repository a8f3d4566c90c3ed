import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from leafwatch.errors import PhotoError
from leafwatch.photos import Photo, encode_jpeg, find_photos, resize

TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    8: Image.Transpose.ROTATE_270,
}


@pytest.fixture(scope="module")
def pixels(blighted):
    return np.ascontiguousarray(blighted.pixels[32:480])


def saved(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def turned(pixels, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return saved(Image.fromarray(pixels).transpose(TURNS[orientation]), kind, exif=exif)


def heic(pixels):
    import pillow_heif

    buffer = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(pixels)).save(buffer, quality=90)
    return buffer.getvalue()


WAYS = {
    "progressive": lambda p: saved(Image.fromarray(p), "JPEG", progressive=True, quality=92),
    "cmyk": lambda p: saved(Image.fromarray(p).convert("CMYK"), "JPEG", quality=92),
    "alpha": lambda p: saved(Image.fromarray(p).convert("RGBA"), "PNG"),
    "16-bit png": lambda p: cv2.imencode(".png", p[..., ::-1] * np.uint16(257))[1].tobytes(),
    "16-bit tiff": lambda p: cv2.imencode(".tif", p[..., ::-1] * np.uint16(257))[1].tobytes(),
    "webp": lambda p: saved(Image.fromarray(p), "WEBP", quality=92),
    "heic": heic,
    "turned png": lambda p: turned(p, "PNG", 6),
    "turned tiff": lambda p: turned(p, "TIFF", 8),
    **{f"exif {n}": lambda p, n=n: turned(p, "JPEG", n) for n in TURNS},
}


@pytest.mark.parametrize("way", WAYS)
def test_one_leaf_gives_one_answer_however_it_is_saved(way, pixels, demo):
    photo = Photo(WAYS[way](pixels))
    assert (photo.width, photo.height) == (512, 448)
    assert np.abs(photo.pixels().astype(int) - pixels).mean() < 4
    clean, found = demo.diagnose(pixels), demo.diagnose(photo)
    assert (found.status, found.label) == (clean.status, clean.label) == ("diseased", "blight")
    assert found.severity_percent == pytest.approx(clean.severity_percent, rel=0.1)


@pytest.mark.parametrize("way", ["progressive", "alpha", "webp", "heic", "16-bit tiff", "exif 6"])
def test_a_cut_off_picture_is_an_error_not_a_diagnosis(way, pixels, demo):
    whole = WAYS[way](pixels)
    with pytest.raises(PhotoError, match="cut off"):
        demo.diagnose(whole[: len(whole) * 3 // 4])


@pytest.mark.parametrize(("content", "cause"), [(b"", "empty"), (b"a note", "not a JPEG")])
def test_a_file_that_is_no_picture_names_the_cause(content, cause):
    with pytest.raises(PhotoError, match=cause):
        Photo(content)


def test_a_huge_picture_is_refused_from_its_header():
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = struct.pack(">IIBBBBB", 20_000, 20_000, 8, 2, 0, 0, 0)
    with pytest.raises(PhotoError, match="250 megapixels"):
        Photo(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", b""))


def test_a_large_jpeg_is_decoded_only_as_finely_as_a_crop_needs(pixels):
    photo = Photo(encode_jpeg(resize(pixels, 4096, 3584)))
    assert photo.crop(photo.box, 256).shape == (448, 512, 3)
    assert photo.crop((1024, 1024, 1280, 1280), 256).shape == (256, 256, 3)


def test_shrinking_does_not_alias_fine_stripes():
    stripes = np.zeros((2000, 2000, 3), np.uint8)
    stripes[:, ::2] = 255
    assert resize(stripes, 256, 256).std() < 3


def test_what_systems_leave_in_folders_is_passed_over(tmp_path):
    photos = ["A.JPG", "sub/पत्ता.jpeg"]
    for name in [*photos, ".DS_Store", "._A.JPG", "Thumbs.db", "notes.txt", "__MACOSX/A.JPG"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    assert find_photos(tmp_path) == [tmp_path / name for name in photos]


def test_every_ordinary_format_is_read_upright(data):
    files = sorted((data / "formats").iterdir())
    assert find_photos(data / "formats") == files
    for file in files:
        photo = Photo(file)
        assert photo.pixels().shape == (photo.height, photo.width, 3)
    upright, *others = (Photo(f).thumbnail(64).astype(int) for f in files if "Landscape" in f.name)
    assert len(others) == 7
    assert all(np.abs(other - upright).mean() < 5 for other in others)
