"""What a node and the collector agree on about model updates: orders, trust and messages."""
