"""Find and read the pictures that people have."""

from leafwatch.photos.folders import find_photos, is_photo
from leafwatch.photos.photo import MAX_PIXELS, Photo, encode_jpeg, encode_png, resize, shrink

__all__ = [
    "MAX_PIXELS",
    "Photo",
    "encode_jpeg",
    "encode_png",
    "find_photos",
    "is_photo",
    "resize",
    "shrink",
]
