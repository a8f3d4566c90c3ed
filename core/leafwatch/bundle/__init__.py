"""A model as data: a manifest and content-addressed parts."""

from leafwatch.bundle.archive import SUFFIX, Bundle, built_in_names, find_bundle

__all__ = ["SUFFIX", "Bundle", "built_in_names", "find_bundle"]
