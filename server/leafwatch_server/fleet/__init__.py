"""Enrol nodes, and roll models out to them."""
