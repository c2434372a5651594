"""Adds agents to a zoo's folder, and keeps its cards and pages up to date."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.name_resolution import load_bot
from rlgym_sb3.agents.storage.readme import design_table
from rlgym_sb3.agents.storage.sharing import SharedAgent, shared
from rlgym_sb3.agents.storage.writing import LAYOUT, PAGE_FILE, fill
from rlgym_sb3.common.atomic_files import SetAside, writing
from rlgym_sb3.common.atomic_folders import rewrite, write_folder
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.yaml_file import Dumper
from rlgym_sb3.tools.zoo.card import CARD_FILE, Card, CardEvaluation, TrainingRecord, names_in, read_card
from rlgym_sb3.tools.zoo.pages import agents_page, leaderboard
from rlgym_sb3.tools.zoo.provenance import command_for_others, origin_of

LEADERBOARD_FILE = "benchmark.md"


@dataclass(frozen=True)
class ZooFolder:
    zoo: Path
    judge: Callable[[Agent], CardEvaluation]

    def add(self, sources: Sequence[Path], replace: bool) -> Iterator[tuple[str, str]]:
        """Gives each one's name, and what source it carries, once it has joined. Any refusal comes first."""
        joining: dict[str, tuple[Path, SharedAgent, TrainingRecord]] = {}
        for source in sources:
            name, training = origin_of(source, agent := self._load(source))
            if name in joining:
                raise UsageError(f"{joining[name][0]} and {source} would both be {name}: add only one")
            if (self.zoo / name).exists() and not replace:
                raise UsageError(f"{self.zoo} has {name} already. To put {source} in its place, add --replace.")
            try:
                joining[name] = source, shared(agent), training
            except UsageError as error:
                raise UsageError(f"{source} cannot join a zoo: {error}") from error.__cause__
        for name, (_, to_share, training) in joining.items():
            agent = to_share.agent
            card, former = Card(training=training, evaluation=self.judge(agent)), self._cards()
            folder = self.zoo / name
            with writing(folder), write_folder(folder, LAYOUT, keeps_model=True, root=self.zoo) as draft:
                fill(agent, draft)
                for file, content in _pages(name, agent, card).items():
                    (draft / file).write_bytes(content)
            self._write_leaderboard(former)
            yield name, to_share.notice()

    def judge_again(self, name: str) -> None:
        folder = self.zoo / name
        agent, former = self._load(folder), self._cards()
        training = former[name].training
        training = training.model_copy(update={"commands": list(map(command_for_others, training.commands))})
        pages = _pages(name, agent, Card(training=training, evaluation=self.judge(agent)))
        self._rewrite(
            {folder / file: content for file, content in pages.items()}, *_pages(name, agent, former[name]).values()
        )
        self._write_leaderboard(former)

    def _load(self, path: Path) -> Agent:
        agent = load_bot(path.absolute())
        assert isinstance(agent, Agent)
        return agent

    def _cards(self) -> dict[str, Card]:
        return {name: read_card(self.zoo / name) for name in names_in(self.zoo)}

    def _write_leaderboard(self, former: dict[str, Card]) -> None:
        self._rewrite({self.zoo / LEADERBOARD_FILE: leaderboard(self._cards()).encode()}, leaderboard(former).encode())

    def _rewrite(self, files: dict[Path, bytes], *of_former_cards: bytes) -> None:
        """A page that the former cards give has not been edited. Git may have given it Windows' line ends."""
        as_written = [*of_former_cards, *(page.replace(b"\n", b"\r\n") for page in of_former_cards)]
        with writing(", ".join(map(str, files))):
            rewrite(files, SetAside(self.zoo), as_written)


def _pages(name: str, agent: Agent, card: Card) -> dict[str, bytes]:
    stored = yaml.dump(card.model_dump(mode="json"), Dumper=Dumper, sort_keys=False, width=120)
    return {CARD_FILE: stored.encode(), PAGE_FILE: agents_page(name, card, design_table(agent)).encode()}
