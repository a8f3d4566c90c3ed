"""The small float parts that read the network's features: class head, gate and examples."""
