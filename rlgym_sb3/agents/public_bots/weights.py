"""Reads the tensors in a public bot's file, without running any of it.

Element's is a pickled state dict. Those of Necto and Nexto are TorchScript archives: a zip file with a pickle of the
module, an entry for each tensor, and the module's code, which is never opened.
"""

import hashlib
import io
import math
import pickle
import pickletools
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rlgym_sb3.agents.public_bots.pack import BOTS, VARIABLE, download_folder
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.game.records import Array

Weights = dict[str, Array]

# Of the tensors rather than of the file, which may have been packed again. Ratings rely on these being the real bots.
DIGESTS = {
    "element": "ba8c69a5d55733af7318980129b2cde965297d64e8f8f9e34903bef29827aa81",
    "necto": "a252944658029a090acbfede7280108d8fd4318fc2738b6b68edba86185a6b5b",
    "nexto": "682659f6e4cba9f98a20476f2fcae7aa877fba500da6d90b660b55c1d3c4458b",
}
_MOST_BYTES = 8 << 20


def read_weights(bot: str, file: Path) -> Weights:
    """Each tensor by its name in the state dict. Any other weights than the published ones are refused."""
    try:
        weights = tensors_in(file)
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror or error}") from error
    except Exception as error:  # pickle and zipfile have dozens of ways to say so
        raise _refusal(bot, file, f"is damaged ({type(error).__name__}: {error!s:.100})") from error
    if digest_of(weights) != DIGESTS[bot]:
        raise _refusal(bot, file, "is damaged, or is another version")
    return weights


def tensors_in(file: Path) -> Weights:
    with file.open("rb") as stream:
        content = _limited(stream.read)
    if not content.startswith(b"PK"):
        return _tensors(content, lambda storage: _pickled_numbers(storage.arguments[0]))
    archive = zipfile.ZipFile(io.BytesIO(content))
    folder = archive.namelist()[0].partition("/")[0]

    def entry(name: str) -> bytes:
        return _limited(archive.open(f"{folder}/{name}").read)

    return _tensors(entry("data.pkl"), lambda storage: entry(f"data/{storage[2]}"))


def digest_of(weights: Weights) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(weights.items()):
        digest.update(f"{name}{tensor.shape}".encode() + tensor.tobytes())
    return digest.hexdigest()


def _refusal(bot: str, file: Path, fault: str) -> UsageError:
    return UsageError(
        f"{file} does not hold {BOTS[bot].title}'s published weights: it {fault}. Run `rlgym-sb3 download-bots` for a "
        f"sound copy. If this file is still chosen after that, set {VARIABLE} to {download_folder()}"
    )


def _limited(read: Callable[[int], bytes]) -> bytes:
    if len(content := read(_MOST_BYTES + 1)) > _MOST_BYTES:
        raise ValueError("it is far too large")
    return content


class _Call:
    """Stands in for whatever a pickle imports, and only notes what it is given."""

    arguments: tuple[Any, ...]
    members: dict[str, Any]

    def __new__(cls, *arguments: Any) -> "_Call":
        self = super().__new__(cls)
        self.arguments, self.members = arguments, {}
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.members |= state

    def __setitem__(self, name: str, value: Any) -> None:
        self.members[name] = value


class _Describer(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Call]:
        return type(name, (_Call,), {})

    def persistent_load(self, pid: Any) -> Any:
        return pid


def _tensors(pickled: bytes, numbers_of: Callable[[Any], bytes]) -> Weights:
    weights, size = {}, 0
    for name, call in _tensor_calls(_Describer(io.BytesIO(pickled)).load(), "", set()):
        storage, offset, shape = call.arguments[:3]
        if (size := size + len(numbers := numbers_of(storage))) > _MOST_BYTES:
            raise ValueError("it is far too large")
        # Theirs are all float32 and contiguous. Any other would fail to match the digest.
        weights[name] = np.frombuffer(numbers, "<f4", math.prod(shape), 4 * offset).reshape(shape)
    return weights


def _tensor_calls(module: _Call, prefix: str, seen: set[int]) -> Iterator[tuple[str, _Call]]:
    seen.add(id(module))
    for name, member in module.members.items():
        if type(member).__name__ == "_rebuild_tensor_v2":
            yield prefix + name, member
        elif isinstance(member, _Call) and id(member) not in seen:
            yield from _tensor_calls(member, f"{prefix}{name}.", seen)


def _pickled_numbers(storage: bytes) -> bytes:
    """torch pickles a storage as five pickles of its own, the count of its numbers in 8 bytes, and then the numbers."""
    stream = io.BytesIO(storage)
    for _ in range(5):
        list(pickletools.genops(stream))
    return stream.read()[8:]
