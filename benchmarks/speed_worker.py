"""One side of speed.py, in its own interpreter: reads jobs as JSON lines, answers with seconds."""

import json
import os
import sys
import time


def leafwatch_side(model_name):
    import cv2

    import leafwatch

    cv2.setNumThreads(1)
    model = leafwatch.load_model(model_name)

    def run(job):
        examination = model.examine(job["file"], leaves_across=job["across"])
        # As for the peer, a mask stays at the network's size.
        for reading in filter(None, examination.readings):
            reading.masks.at_size(256, 256)
        return [region.box for region in examination.diagnosis.regions]

    return run


def peer_side():
    """Ultralytics, from the ONNX files in the working folder, which it exports when absent."""
    import cv2
    import onnxruntime
    import torch
    from ultralytics import YOLO, settings

    settings.update(sync=False)
    sizes = {"cls": 224, "seg": 320}
    for task, size in sizes.items():
        if not os.path.exists(f"yolo11n-{task}.onnx"):
            YOLO(f"yolo11n-{task}.yaml").export(format="onnx", imgsz=size)

    class OneThread(onnxruntime.InferenceSession):
        def __init__(self, path, sess_options=None, **others):
            options = sess_options or onnxruntime.SessionOptions()
            options.intra_op_num_threads = options.inter_op_num_threads = 1
            super().__init__(path, options, **others)

    onnxruntime.InferenceSession = OneThread
    classify = YOLO("yolo11n-cls.onnx", task="classify")
    segment = YOLO("yolo11n-seg.onnx", task="segment")

    def run(job):
        torch.set_num_threads(1)
        cv2.setNumThreads(1)
        picture = cv2.imread(job["file"])
        for left, top, right, bottom in job.get("tiles") or [(0, 0, None, None)]:
            tile = picture[top:bottom, left:right]
            classify(tile, imgsz=sizes["cls"], verbose=False)
            segment(tile, imgsz=sizes["seg"], verbose=False)
        return []

    return run


def peak_mb():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    run = peer_side() if sys.argv[1] == "peer" else leafwatch_side(sys.argv[1])
    for line in sys.stdin:
        started = time.perf_counter()
        boxes = run(json.loads(line))
        seconds = time.perf_counter() - started
        print(json.dumps({"seconds": seconds, "boxes": boxes, "peak_mb": peak_mb()}), file=answers)
