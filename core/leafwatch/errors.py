"""The errors that users are meant to read."""


class LeafwatchError(Exception):
    """Something the user can put right; the message names the cause and what to do."""


class PhotoError(LeafwatchError):
    """A file that cannot be read as a whole picture."""


class BundleError(LeafwatchError):
    """A model bundle that is damaged, too new, or gives wrong answers here."""
