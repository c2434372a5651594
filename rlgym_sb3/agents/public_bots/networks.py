"""The public bots' networks, rearranged to give the same logits for less work."""

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch
from rlgym.rocket_league.action_parsers import LookupTableAction
from torch import Tensor, nn
from torch.nn import functional

from rlgym_sb3.agents.public_bots.weights import read_weights

Tensors = dict[str, Tensor]

_QUERY_SIZE, _ENTITY_SIZE, _HEADS = 32, 24, 4
# So many cars' entities stay within the processor's cache from one layer to the next.
_CARS_AT_ONCE = 80


@cache
def network_of(bot: str, file: Path, device: torch.device) -> nn.Module:
    """It turns a batch of the bot's observations into the logits of all its heads, side by side."""
    weights = {name: torch.tensor(array, dtype=torch.float64) for name, array in read_weights(bot, file).items()}
    return _BUILDERS[bot](weights).to(device)


class _Affine(nn.Module):
    """Takes doubles, so that merging layers adds no rounding of its own."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.register_buffer("weight", weight.T.float().contiguous())
        self.register_buffer("bias", bias.float())

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.addmm(self.bias, inputs, self.weight)


class _ReluLayers(nn.ModuleList):
    def __init__(self, weights: Tensors, *names: str) -> None:
        super().__init__(_Affine(*_layer(weights, name)) for name in names)

    def forward(self, inputs: Tensor) -> Tensor:
        for layer in self:
            inputs = layer(inputs).relu_()
        return inputs


class _Block(nn.Module):
    """Attention from one query to the entities, and then a feed-forward layer, each with a residual connection.

    With one query, the keys' projection can be applied to that query, and the values' projection to the entities'
    weighted mean. No entity is then projected at all. The scale and the shift of each LayerNorm are merged into the
    layer after it, so that the blocks share one normalisation of the entities.
    """

    keys: Tensor
    values: Tensor

    def __init__(self, weights: Tensors, is_normed: bool) -> None:
        super().__init__()
        self._is_normed = is_normed

        def after(norm: str, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
            if not is_normed:
                return weight, bias
            scale, shift = _layer(weights, norm)
            return weight * scale, bias + weight @ shift

        projections = weights["attention.in_proj_weight"].chunk(3), weights["attention.in_proj_bias"].chunk(3)
        to_query, to_key, to_value = zip(*projections, strict=True)
        self.query = _Affine(*after("norm1", *to_query))
        # The keys' bias adds the same to every score, which softmax ignores.
        keys = torch.unflatten(after("norm2", *to_key)[0], 0, (_HEADS, -1))
        self.register_buffer("keys", (keys / keys.shape[1] ** 0.5).float())
        values, values_bias = after("norm2", *to_value)
        self.register_buffer("values", torch.unflatten(values, 0, (_HEADS, -1)).mT.float().contiguous())
        out, out_bias = _layer(weights, "attention.out_proj")
        self.out = _Affine(out, out_bias + out @ values_bias)
        self.widen = _Affine(*after("norm3", *_layer(weights, "linear1")))
        self.narrow = _Affine(*_layer(weights, "linear2"))

    def forward(self, state: Tensor, entities: Tensor) -> Tensor:
        """Takes (cars, width) and (cars, entities, width)."""
        queries = self.query(_normed(state, self._is_normed)).unflatten(1, (_HEADS, -1))
        probes = torch.bmm(queries.transpose(0, 1), self.keys).transpose(0, 1)
        means = torch.bmm(torch.bmm(probes, entities.mT).softmax(-1), entities)
        state = state + self.out(torch.bmm(means.transpose(0, 1), self.values).transpose(0, 1).flatten(1))
        result: Tensor = state + self.narrow(self.widen(_normed(state, self._is_normed)).relu_())
        return result


class _Perceiver(nn.Module):
    """The network of Necto and of Nexto."""

    def __init__(self, weights: Tensors, n_blocks: int, is_normed: bool, head: _Affine) -> None:
        super().__init__()
        self._is_normed = is_normed
        trunk = _under(weights, "net.earl.")
        self.query = _ReluLayers(trunk, "query_preprocess.0", "query_preprocess.2")
        self.entities = _ReluLayers(trunk, "key_value_preprocess.0", "key_value_preprocess.2")
        self.blocks = nn.ModuleList(_Block(_under(trunk, f"blocks.{number}."), is_normed) for number in range(n_blocks))
        self.head = head

    def forward(self, observations: Tensor) -> Tensor:
        if observations.is_cpu and (n_parts := math.ceil(len(observations) / _CARS_AT_ONCE)) > 1:
            return torch.cat([self(part) for part in observations.tensor_split(n_parts)])
        state = self.query(observations[:, :_QUERY_SIZE])
        entities = self.entities(observations[:, _QUERY_SIZE:].reshape(-1, _ENTITY_SIZE))
        entities = torch.unflatten(_normed(entities, self._is_normed), 0, (len(observations), -1))
        for block in self.blocks:
            state = block(state, entities)
        logits: Tensor = self.head(state.relu_())
        return logits


def _element(weights: Tensors) -> nn.Module:
    heads = zip(_layer(weights, "cat_heads"), _layer(weights, "ber_heads"), strict=True)
    return nn.Sequential(_ReluLayers(weights, "fc1", "fc2", "fc3", "fc4", "fc5"), _Affine(*map(torch.cat, heads)))


def _necto(weights: Tensors) -> nn.Module:
    return _Perceiver(weights, n_blocks=1, is_normed=False, head=_Affine(*_layer(weights, "net.output.linear")))


def _nexto(weights: Tensors) -> nn.Module:
    """A logit is the product of the state's embedding and an action's, and the actions never change."""
    actions = torch.tensor(LookupTableAction.make_lookup_table(), dtype=torch.float64)
    for number in (0, 2, 4):
        actions = functional.linear(actions, *_layer(weights, f"net.output.net.{number}")).relu()
    weight, bias = _layer(weights, "net.output.emb_convertor")
    return _Perceiver(weights, n_blocks=2, is_normed=True, head=_Affine(actions @ weight, actions @ bias))


_BUILDERS: dict[str, Callable[[Tensors], nn.Module]] = {"element": _element, "necto": _necto, "nexto": _nexto}


def _normed(inputs: Tensor, is_normed: bool) -> Tensor:
    return functional.layer_norm(inputs, inputs.shape[-1:]) if is_normed else inputs


def _layer(weights: Tensors, name: str) -> tuple[Tensor, Tensor]:
    return weights[f"{name}.weight"], weights[f"{name}.bias"]


def _under(weights: Tensors, prefix: str) -> Tensors:
    return {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}
