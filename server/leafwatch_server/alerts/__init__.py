"""Raising alerts, and telling people and machines of them."""
