"""Runs an exported policy's ONNX graph from step to step."""

import os

import numpy as np

from rlgym_sb3.backends.buffers import Array

# onnxruntime's builds report their use to Microsoft, unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

MASK = "action_mask"
NOISE = "noise"
NEXT = "next_"
"""Begins the name of the output that is a memory input's next value."""

_DTYPES = {"float": "float32", "double": "float64"}


class OnnxPolicy:
    """Keeps the memory of `n_rows` cars."""

    def __init__(self, graph: bytes, n_rows: int) -> None:
        onnxruntime.disable_telemetry_events()  # Older builds for Windows do not read the variable.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # More would only contend with the game's.
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]
        self._outputs = [node.name for node in self._session.get_outputs()]
        self._blank_memory = {}
        for node in self._session.get_inputs():
            if NEXT + node.name in self._outputs:
                element = node.type.removeprefix("tensor(").removesuffix(")")
                self._blank_memory[node.name] = np.zeros((n_rows, *node.shape[1:]), _DTYPES.get(element, element))
        self.forget()

    def forget(self) -> None:
        self._memory = self._blank_memory

    def step(self, inputs: dict[str, Array]) -> dict[str, Array]:
        """The graph's outputs by name. Inputs that it does not have are ignored."""
        inputs = inputs | self._memory
        results = self._session.run(self._outputs, {name: inputs[name] for name in self._inputs})
        outputs = dict(zip(self._outputs, results, strict=True))
        self._memory = {name: outputs[NEXT + name] for name in self._memory}
        return outputs
