"""Train, convert, quantize and verify Leafwatch models."""
