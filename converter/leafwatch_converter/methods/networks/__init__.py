"""The papers' networks in torch, and how they are fitted and exported."""
