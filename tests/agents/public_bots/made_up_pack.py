"""A pack of random weights in the real files' formats, and the bots' networks written plainly with torch's layers."""

import pickle
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from types import SimpleNamespace

import pytest
import torch
from rlgym.rocket_league.action_parsers import LookupTableAction
from torch import nn

from rlgym_sb3.agents.public_bots import weights
from rlgym_sb3.agents.public_bots.pack import BOTS

WIDTH = 16


def layers(*sizes):
    return nn.Sequential(*(layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU())))


class Block(nn.Module):
    def __init__(self, norm):
        super().__init__()
        self.attention = nn.MultiheadAttention(WIDTH, 4, batch_first=True)
        self.linear1, self.linear2 = nn.Linear(WIDTH, 24), nn.Linear(24, WIDTH)
        self.norm1, self.norm2, self.norm3 = norm(WIDTH), norm(WIDTH), norm(WIDTH)

    def forward(self, query, entities):
        query = query + self.attention(self.norm1(query), self.norm2(entities), self.norm2(entities))[0]
        return query + self.linear2(self.linear1(self.norm3(query)).relu())


class WithAttention(nn.Module):
    def __init__(self, blocks, **output):
        super().__init__()
        earl = {"query_preprocess": layers(32, WIDTH, WIDTH), "key_value_preprocess": layers(24, WIDTH, WIDTH)}
        self.net = nn.ModuleDict(
            {"earl": nn.ModuleDict(earl | {"blocks": nn.ModuleList(blocks)}), "output": nn.ModuleDict(output)}
        )

    def forward(self, observations):
        earl, output = self.net.earl, self.net.output
        query = earl.query_preprocess(observations[:, None, :32])
        entities = earl.key_value_preprocess(observations[:, 32:].unflatten(1, (-1, 24)))
        for block in earl.blocks:
            query = block(query, entities)
        if "linear" in output:
            return output.linear(query[:, 0].relu())
        actions = output.net(torch.tensor(LookupTableAction.make_lookup_table()).float())
        return output.emb_convertor(query[:, 0].relu()) @ actions.T


class Element(nn.ModuleDict):
    def __init__(self):
        hidden = {f"fc{number}": nn.Linear(107 if number == 1 else WIDTH, WIDTH) for number in range(1, 6)}
        super().__init__(hidden | {"cat_heads": nn.Linear(WIDTH, 15), "ber_heads": nn.Linear(WIDTH, 6)})

    def forward(self, features):
        for number in range(1, 6):
            features = self[f"fc{number}"](features).relu()
        return torch.cat([self.cat_heads(features), self.ber_heads(features)], dim=1)


@cache
def plain_networks():
    generator = torch.Generator().manual_seed(0)
    networks = {
        "element": Element(),
        "necto": WithAttention([Block(nn.Identity)], linear=nn.Linear(WIDTH, 12)),
        "nexto": WithAttention(
            [Block(nn.LayerNorm), Block(nn.LayerNorm)], net=layers(8, 8, 8, 8), emb_convertor=nn.Linear(WIDTH, 8)
        ),
    }
    for network in networks.values():
        for parameter in network.requires_grad_(False).parameters():
            parameter.normal_(0, 0.3, generator=generator)
    return networks


def as_objects(module):
    """TorchScript pickles each module as an object whose attributes are its tensors and its children."""
    tensors = {name: parameter.data for name, parameter in module.named_parameters(recurse=False)}
    return SimpleNamespace(
        training=False, **tensors, **{name: as_objects(each) for name, each in module.named_children()}
    )


@contextmanager
def made_up_pack(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RLGYM_SB3_BOTPACK", str(folder))
        for name, network in plain_networks().items():
            (file := folder / BOTS[name].weights.path).parent.mkdir(parents=True)
            if name == "element":
                file.write_bytes(pickle.dumps(network.state_dict(), 3))
            else:
                torch.save(as_objects(network), file)
            tensors = {key: tensor.numpy() for key, tensor in network.state_dict().items()}
            patch.setitem(weights.DIGESTS, name, weights.digest_of(tensors))
        yield folder
