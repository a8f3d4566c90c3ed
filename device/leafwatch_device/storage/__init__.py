"""What the node keeps on its card."""
