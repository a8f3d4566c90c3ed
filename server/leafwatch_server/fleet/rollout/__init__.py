"""Take a model to chosen nodes: canaries first, then waves."""
