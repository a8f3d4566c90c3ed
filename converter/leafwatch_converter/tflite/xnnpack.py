"""Find the operators that XNNPACK leaves to LiteRT's slower kernels."""

from collections import Counter

from ai_edge_litert.interpreter import Interpreter

from leafwatch_converter.tflite.silence import silence


@silence()
def off_xnnpack(content: bytes) -> dict[str, int]:
    """How many of each kind; empty for a file that runs wholly on XNNPACK."""
    interpreter = Interpreter(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    # The delegate's nodes are listed after those that they replace, so they win here.
    producers = {
        tensor: node for node in interpreter._get_ops_details() for tensor in node["outputs"]
    }
    running: dict[int, str] = {}
    wanted = [output["index"] for output in interpreter.get_output_details()]
    while wanted:
        node = producers.get(wanted.pop())
        if node and node["index"] not in running:
            running[node["index"]] = node["op_name"]
            wanted.extend(node["inputs"])
    return dict(Counter(kind for kind in running.values() if kind != "DELEGATE"))
