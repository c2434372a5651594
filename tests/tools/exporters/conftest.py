from functools import cache

from torch._export import utils
from torch.onnx._internal.exporter._registration import ONNXRegistry


def pytest_configure():
    """torch builds the same tables of operators for every export, which takes over half of a small one's time.

    This holds for the exports in other folders' tests too.
    """
    ONNXRegistry.from_torchlib = staticmethod(cache(ONNXRegistry.from_torchlib))
    utils._materialize_cpp_cia_ops = cache(utils._materialize_cpp_cia_ops)
