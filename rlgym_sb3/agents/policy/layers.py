"""The layers of the networks that `policy_kwargs` can describe. Stored weights are named after their attributes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

Activation = Callable[[], nn.Module]

EXPANSION = 4
"""How many times as wide a residual block is inside, as in SimBa (Lee et al., 2024) and in transformers."""


def dense_layers(n_inputs: int, widths: Sequence[int], activation: Activation, layer_norm: bool) -> list[nn.Module]:
    """Linear, LayerNorm and activation, which is also GigaLearn's order."""
    layers: list[nn.Module] = []
    for before, width in zip([n_inputs, *widths], widths, strict=False):
        layers += [nn.Linear(before, width), *([nn.LayerNorm(width)] if layer_norm else []), activation()]
    return layers


def residual_layers(n_inputs: int, widths: Sequence[int], activation: Activation) -> list[nn.Module]:
    """A block for each width, with a Linear layer wherever the width changes, and a LayerNorm after the last."""
    layers: list[nn.Module] = []
    for before, width in zip([n_inputs, *widths], widths, strict=False):
        layers += [*([nn.Linear(before, width)] if before != width else []), ResidualBlock(width, activation)]
    return [*layers, nn.LayerNorm(widths[-1])] if widths else []


class ResidualBlock(nn.Module):
    def __init__(self, width: int, activation: Activation) -> None:
        super().__init__()
        inner = EXPANSION * width
        self.branch = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, inner), activation(), nn.Linear(inner, width))

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = inputs + self.branch(inputs)
        return outputs


class EntityColumns(NamedTuple):
    """Where the entities are in a flat observation. Each begins with 1 if it is present, and the first is the car."""

    start: int
    n_entities: int
    width: int

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.n_entities * self.width)


class EntityAttention(nn.Module):
    """The car attends to the entities that are present, so neither their order nor the padding makes a difference.

    It gives the car's own entity, the features that are no entity's, and `width` features of what it has attended to.
    """

    def __init__(
        self, n_inputs: int, columns: EntityColumns, width: int, heads: int, layers: int, activation: Activation
    ) -> None:
        super().__init__()
        self._columns = columns
        n_direct = n_inputs - (columns.n_entities - 1) * columns.width
        self.n_outputs = n_direct + width
        self.entity_embedding = nn.Sequential(*dense_layers(columns.width, [width], activation, layer_norm=True))
        self.query_embedding = nn.Linear(n_direct, width)
        self.attentions = nn.ModuleList(SingleQueryAttention(width, heads) for _ in range(layers))
        self.blocks = nn.ModuleList(ResidualBlock(width, activation) for _ in range(layers))
        self.norm = nn.LayerNorm(width)

    def forward(self, inputs: Tensor) -> Tensor:
        columns, span = self._columns, self._columns.span
        entities = inputs[:, span].reshape(-1, columns.n_entities, columns.width)
        # The car counts as present whatever its flag says, as a softmax over nothing has no value.
        is_present = (entities[:, :, 0] > 0.5) | (torch.arange(columns.n_entities, device=inputs.device) == 0)
        embedded = self.entity_embedding(torch.where(is_present[:, :, None], entities, 0))
        direct = torch.cat([inputs[:, : span.start + columns.width], inputs[:, span.stop :]], dim=1)
        query = self.query_embedding(direct)
        for attention, block in zip(self.attentions, self.blocks, strict=True):
            query = block(query + attention(query, embedded, is_present))
        return torch.cat([direct, self.norm(query)], dim=1)


class SingleQueryAttention(nn.Module):
    """Multi-head attention of one normalised query a row.

    The key and value matrices are applied to the query and to the weighted sums, and not to each entity. The result is
    the same, and the cost hardly grows with the number of entities.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self._heads = heads
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width)
        # The softmax would cancel a key's bias, and the output's bias can stand for a value's.
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.output = nn.Linear(width, width)

    def forward(self, query: Tensor, entities: Tensor, is_present: Tensor) -> Tensor:
        heads, width = self._heads, self.query.in_features
        keys, values = (layer.weight.reshape(heads, -1, width) for layer in (self.key, self.value))
        queries = self.query(self.norm(query)).reshape(-1, heads, width // heads) * (width // heads) ** -0.5
        scores = (queries.transpose(0, 1) @ keys).transpose(0, 1) @ entities.transpose(1, 2)
        sums = torch.where(is_present[:, None], scores, -torch.inf).softmax(dim=2) @ entities
        outputs: Tensor = self.output((sums.transpose(0, 1) @ values.transpose(1, 2)).transpose(0, 1).flatten(1))
        return outputs
