"""Tools for the person on the ladder."""
