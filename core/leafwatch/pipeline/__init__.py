"""From a photo to a diagnosis: quality, regions, network, classifier, verdict."""
