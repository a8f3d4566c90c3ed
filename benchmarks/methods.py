"""The published methods' image steps on one core, and k-means beside scikit-learn's.

Times are medians of processor time over a folder's photos. The last line is JSON.
"""

import argparse
import json
import statistics
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from leafwatch.bundle import find_bundle
from leafwatch.methods import alexnet, frcnnet, hobinm_anfis, kmeans_svm, sidnet_bgwo
from leafwatch.methods.description import leaf_of
from leafwatch.methods.steps.colour import to_lab
from leafwatch.methods.steps.kmeans import cluster
from leafwatch.photos import find_photos
from leafwatch.pipeline.model import Model
from leafwatch.text import table


def image_steps(view):
    """By name, everything that a method does to a view apart from its TFLite parts."""

    def kmeans_steps(count):
        settings = kmeans_svm.Settings(
            clusters=count, strategy="dag", healthy_a=107, healthy_b=157, reach=20
        )
        return lambda: kmeans_svm.describe(view, settings)

    return {
        **{f"kmeans-svm, clusters={c}": kmeans_steps(c) for c in ("3", "elbow", "silhouette")},
        "alexnet": lambda: alexnet.prepare(view),
        "frcnnet": lambda: frcnnet.measure(frcnnet.enhance(view.pixels)["enhanced"], leaf_of(view)),
        "sidnet-bgwo": lambda: sidnet_bgwo.prepare(view),
        "hobinm-anfis": lambda: hobinm_anfis.describe(view, "colour"),
    }


def timed(work, *arguments):
    started = time.thread_time()
    result = work(*arguments)
    return 1000 * (time.thread_time() - started), result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--photos", type=int, default=40, metavar="N")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    threadpool_limits(1)
    paths, model = list(find_photos(options.folder)), Model(find_bundle("any"))
    figures = defaultdict(list)
    for path in paths[:: max(1, len(paths) // options.photos)][: options.photos]:
        view = model.leaf_view(path)
        for name, work in image_steps(view).items():
            figures[f"{name}: ms"].append(timed(work)[0])
        enhanced, _, on_leaf = kmeans_svm.leaf_colours(view)
        everywhere = to_lab(enhanced).reshape(-1, 3)[:, 1:]
        for name, colours in {"the leaf": on_leaf, "the whole picture": everywhere}.items():
            ours, (centres, members) = timed(cluster, colours, 3)
            theirs, fitted = timed(KMeans(3, random_state=0).fit, colours.astype(np.float32))
            squares = float(np.square(colours - centres[members]).sum())
            figures[f"k-means on {name}: ms"].append(ours)
            figures[f"k-means on {name}: scikit-learn's ms"].append(theirs)
            figures[f"k-means on {name}: times faster"].append(theirs / ours)
            figures[f"k-means on {name}: sum of squares over its"].append(squares / fitted.inertia_)
    medians = {name: round(statistics.median(values), 2) for name, values in figures.items()}
    print(table(medians.items()))
    print(json.dumps(medians))


if __name__ == "__main__":
    main()
