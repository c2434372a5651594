"""Adds agents to a zoo's folder, and keeps its cards and pages up to date."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.folder import PAGE_FILE, write_agent
from rlgym_sb3.agents.page import design_table
from rlgym_sb3.cards.card import CARD_FILE, Card, Evaluation, Training, names_in, read_card
from rlgym_sb3.cards.origins import origin_of
from rlgym_sb3.cards.pages import agents_page, leaderboard
from rlgym_sb3.errors import UsageError
from rlgym_sb3.players.names import load_agent
from rlgym_sb3.whole_files import write_whole, writing
from rlgym_sb3.yaml_file import Dumper

LEADERBOARD_FILE = "benchmark.md"


@dataclass(frozen=True)
class Keeper:
    zoo: Path
    judge: Callable[[Agent], Evaluation]
    trust: bool

    def add(self, sources: Sequence[Path], replace: bool) -> Iterator[str]:
        """Gives each one's name once it has joined. A refusal comes before the first does."""
        joining: dict[str, tuple[Path, Agent, Training]] = {}
        for source in sources:
            name, training = origin_of(source, agent := self._load(source.absolute()))
            if name in joining:
                raise UsageError(f"{joining[name][0]} and {source} would both be {name}: add only one")
            if (self.zoo / name).exists() and not replace:
                raise UsageError(f"{self.zoo} has {name} already. To put {source} in its place, add --replace.")
            joining[name] = source, agent, training
        for name, (_, agent, training) in joining.items():
            evaluation = self.judge(agent)
            write_agent(agent, self.zoo / name)
            self._write(name, agent, training, evaluation)
            yield name

    def judge_again(self, name: str) -> None:
        agent, card = self._load(self.zoo.absolute() / name), read_card(self.zoo / name)
        self._write(name, agent, card.training, self.judge(agent))

    def _load(self, path: Path) -> Agent:
        agent = load_agent(path, trust=self.trust)
        assert isinstance(agent, Agent)
        return agent

    def _write(self, name: str, agent: Agent, training: Training, evaluation: Evaluation) -> None:
        card = Card(training=training, evaluation=evaluation)
        stored = yaml.dump(card.model_dump(mode="json"), Dumper=Dumper, sort_keys=False, width=120)
        _write_text(self.zoo / name / CARD_FILE, stored)
        _write_text(self.zoo / name / PAGE_FILE, agents_page(name, card, design_table(agent)))
        cards = {own: read_card(self.zoo / own) for own in names_in(self.zoo)}
        _write_text(self.zoo / LEADERBOARD_FILE, leaderboard(cards))


def _write_text(file: Path, text: str) -> None:
    with writing(file), write_whole(file) as draft:
        draft.write_text(text, "utf-8")
