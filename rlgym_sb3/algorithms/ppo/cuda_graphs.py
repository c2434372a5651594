"""Replays a function's GPU work as a CUDA graph, which spares Python the launch of each kernel.

A graph is trusted only once its replays have given what the function itself gives. After any failure, the function is
simply called.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

# The second has other inputs than the capture saw, and so shows any value that was recorded as a constant.
_REPLAYS_TO_CHECK = 2
_LEAST_SHARE_ALIKE = 0.99
_TOLERANCE = 0.01
_LAYERS_THAT_ONLY_COMPUTE = (
    "torch.nn.modules.",
    "stable_baselines3.common.torch_layers",
    "rlgym_sb3.agents.policy.",
)
_DROPOUT = (nn.modules.dropout._DropoutNd, nn.RReLU)


def can_capture(layers: Sequence[nn.Module]) -> bool:
    """A graph would leave out whatever Python does in a user's layer, and random draws cannot be checked."""
    return all(
        type(layer).__module__.startswith(_LAYERS_THAT_ONLY_COMPUTE)
        and not isinstance(layer, _DROPOUT)
        and "forward" not in vars(layer)
        for layer in layers
    )


class GraphPool:
    """What the graphs for one purpose share. They share memory too, so a result lasts only until the next replay.

    :param purpose: For a warning, such as "acting".
    """

    def __init__(self, device: torch.device, purpose: str) -> None:
        self.device, self._purpose = device, purpose
        self.has_failed = False
        self.checks_left = _REPLAYS_TO_CHECK
        self._latest: Any = None
        try:
            self._stream: Any = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        except RuntimeError as error:
            self.fail(str(error))

    def fail(self, cause: str) -> None:
        self.has_failed = True
        summary = cause.partition("\n")[0]
        warnings.warn(f"CUDA graphs are not used for {self._purpose}, which is only slower: {summary}", stacklevel=2)

    @contextmanager
    def own_stream(self) -> Iterator[None]:
        """The default stream cannot be captured, and a function must first have run on the one that is."""
        usual = torch.cuda.current_stream(self.device)
        self._stream.wait_stream(usual)
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            usual.wait_stream(self._stream)

    def capture(self, function: Callable[[], Tensor]) -> tuple[Any, Tensor]:
        """Nothing is computed. `torch.cuda.graph` would wait for the GPU and empty its cache each time."""
        graph = torch.cuda.CUDAGraph()
        with self.own_stream():
            graph.capture_begin(self._latest and self._latest.pool(), capture_error_mode="thread_local")
            try:
                result = function()
            finally:
                graph.capture_end()
        self._latest = graph  # The memory pool lasts only while a graph has it.
        return graph, result


class GraphedFunction:
    """:param function: It reads and writes the same tensors at each call, and never waits for the GPU.
    :param state: Gives the tensors that the function changes in place.
    """

    def __init__(
        self, function: Callable[[], Tensor], pool: GraphPool, state: Callable[[], Sequence[Tensor]] = tuple
    ) -> None:
        self._function, self._pool, self._state = function, pool, state
        self._is_warm = False
        self._graph: Any = None

    def __call__(self) -> Tensor:
        pool = self._pool
        if pool.has_failed:
            return self._function()
        if not self._is_warm:  # Libraries and the optimiser set themselves up in their first call.
            self._is_warm = True
            with pool.own_stream():
                return self._function()
        if self._graph is None:
            try:
                self._graph, self._result = pool.capture(self._function)
            except RuntimeError as error:
                pool.fail(str(error))
                return self._function()
        if pool.checks_left:
            return self._check()
        self._graph.replay()
        return self._result

    def _check(self) -> Tensor:
        """Replay, undo that, and call the function, whose result is the one that counts."""
        state = [tensor.detach() for tensor in self._state()]
        before = [tensor.clone() for tensor in state]
        self._graph.replay()
        replayed = [self._result.clone(), *(now - then for now, then in zip(state, before, strict=True))]
        for now, then in zip(state, before, strict=True):
            now.copy_(then)
        result = self._function()
        expected = [result, *(now - then for now, then in zip(state, before, strict=True))]
        shares = [
            torch.isclose(one.float(), other.float(), _TOLERANCE, atol=1e-9, equal_nan=True).float().mean()
            for one, other in zip(replayed, expected, strict=True)
        ]
        self._pool.checks_left -= 1
        if torch.stack(shares).min() < _LEAST_SHARE_ALIKE:
            self._pool.fail("a replay gave other numbers than the plain code")
        return result
