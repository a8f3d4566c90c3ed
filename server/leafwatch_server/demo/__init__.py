"""A small orchard on one machine: a broker, the collector and three nodes."""
