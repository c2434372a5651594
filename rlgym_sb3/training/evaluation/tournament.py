"""Works out what `evaluate` has been asked to play, plays it, and gives the results as plain data."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import gymnasium
import numpy as np
from rlgym.rocket_league.common_values import TICKS_PER_SECOND
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.game_rules import GameRules, rules_in
from rlgym_sb3.agents.players.base import Player
from rlgym_sb3.agents.players.built_in import BUILT_IN_BOTS, BuiltInBot
from rlgym_sb3.backends.base import DrivableBackend
from rlgym_sb3.backends.workers.env_spec import EnvSpec
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.numbering import numbered
from rlgym_sb3.envs.backend_choice import open_batch
from rlgym_sb3.envs.finding import plain_gymnasium
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.game.factories import Factory
from rlgym_sb3.game.team_sizes import TeamSize
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.training.evaluation.arenas import Physics
from rlgym_sb3.training.evaluation.duel_game import DuelGame
from rlgym_sb3.training.evaluation.duels import DuelResults
from rlgym_sb3.training.evaluation.episodes import (
    MOST_MATCHES_OF_A_TASK,
    Episodes,
    drive_episodes,
    observe_episodes,
    with_timeout,
)
from rlgym_sb3.training.evaluation.intervals import mean_interval, share_interval
from rlgym_sb3.training.evaluation.ratings import rate_players
from rlgym_sb3.twins.rewards import success_metrics

Env = Task | Factory | str
"""Text is a Gymnasium id."""
Results = dict[str, Any]

_MOST_PYTHON_ENVS = 16


@dataclass(frozen=True)
class Tournament:
    players: Sequence[Player]
    count: int
    """The duels of each pair, or the episodes of each player."""
    physics: Physics
    seed: int
    open_gymnasium: Callable[[str, int], VecEnv] = plain_gymnasium

    def play(self, env: Env | None, shapes: Mapping[TeamSize, float] | None) -> Results:
        """Duels are in the game of `env`, or else in that of the first agent, of those with two teams if any."""
        agents = [player for player in self.players if isinstance(player, Agent)]
        trained = [(agent, agent.training_spec.game.rules) for agent in agents if agent.training_spec.game]
        contested = [own for own in trained if own[1].duel_shapes()]
        is_undecided = env is None and shapes is None and len(self.players) == len(agents) and not contested
        if is_undecided and all(_trained_on(agent) == _trained_on(agents[0]) for agent in agents):
            env = _own_env(agents[0])
        rules, env_spec = GameRules(), None
        if env is not None:
            of_env, env_spec = _game_of(env)
            if of_env is None or not of_env.duel_shapes():
                if shapes is not None:
                    raise UsageError("a team size is for duels, and this env has no two teams")
                timed = with_timeout(env) if isinstance(env, Task) else env
                return self._episodes(timed, is_rocket_league=of_env is not None)
            rules = of_env
        elif trained:
            agent, rules = (contested or trained)[0]
            if rules.own_engine:
                raise UsageError(
                    f"{agent.name} was trained in {rules.own_engine}, which only its env can play. Name that env "
                    "with --env, or name a task such as Soccar1v1-v0 to judge it there."
                )
        rules = rules.with_shapes(shapes or rules.duel_shapes() or {(1, 1): 1})
        return self._duels(DuelGame(rules, self.physics, env_spec))

    def _duels(self, game: DuelGame) -> Results:
        players, pairs = list(self.players), list(combinations(range(len(self.players)), 2))
        if not pairs:
            players += map(BuiltInBot, BUILT_IN_BOTS)
            pairs = [(0, other) for other in range(1, len(players))]
        game.try_out(*players)
        names, rng = numbered(player.name for player in players), np.random.default_rng(self.seed)
        tallies = {(a, b): game.play(players[a], players[b], self.count, rng) for a, b in pairs}
        results = [_duel_results(names[a], names[b], tally) for (a, b), tally in tallies.items()]
        report = self._report(names, results) | {"team_size": game.team_sizes, "rules": game.rules.departures()}
        if game.rules.own_engine:
            report["physics"] = "env"
        if len(self.players) > 2:
            skills = rate_players(len(players), tallies)
            report["ratings"] = {name: skill._asdict() for name, skill in zip(names, skills, strict=True)}
        return report

    def _episodes(self, env: Env, is_rocket_league: bool) -> Results:
        names, results = numbered(player.name for player in self.players), []
        for name, player in zip(names, self.players, strict=True):
            rng = np.random.default_rng(self.seed)  # the same starts for each
            drives_cars = not isinstance(player, Agent) or player.training_spec.game is not None
            if is_rocket_league and drives_cars and not isinstance(env, str):
                with closing(self._open_batch(env)) as batch:
                    episodes = drive_episodes(player, batch, self.count, rng)
            else:
                with closing(self._open_vec_env(env)) as opened:
                    episodes = observe_episodes(_fitting(player, opened).policy, opened, self.count, rng)
            results.append(_episode_results(name, episodes))
        return self._report(names, results)

    def _open_batch(self, env: Task | Factory) -> DrivableBackend:
        if isinstance(env, Task) and self.physics == "rust":
            return open_batch(env, min(self.count, MOST_MATCHES_OF_A_TASK))
        factory = env.to_rlgym if isinstance(env, Task) else env
        return open_batch(factory, min(self.count, _MOST_PYTHON_ENVS), metrics=success_metrics)

    def _open_vec_env(self, env: Env) -> VecEnv:
        count = min(self.count, _MOST_PYTHON_ENVS)
        if isinstance(env, str):
            return self.open_gymnasium(env, count)
        if isinstance(env, Task) and self.physics == "rust":
            return RLGymVecEnv(env, count)
        return RLGymVecEnv(env.to_rlgym if isinstance(env, Task) else env, count, metrics=success_metrics)

    def _report(self, names: list[str], results: list[Results]) -> Results:
        only = results[0] if len(results) == 1 else {}
        return {**only, "players": names, "physics": self.physics, "seed": self.seed, "results": results}


def _trained_on(agent: Agent) -> Task | str | None:
    return agent.training_spec.task or agent.training_spec.gymnasium_id


def _own_env(agent: Agent) -> Env:
    if (env := _trained_on(agent)) is None:
        raise UsageError(f"{agent.name} was trained on an env that needs code or data: name it with --env")
    if isinstance(env, str) and env not in gymnasium.registry:
        raise UsageError(f"{agent.name} was trained on {env}, which is not registered: name it as --env module:{env}")
    return env


def _game_of(env: Env) -> tuple[GameRules | None, EnvSpec | None]:
    """No rules where it is not Rocket League."""
    if isinstance(env, str):
        return None, None
    with RLGymVecEnv(env, _MOST_PYTHON_ENVS, n_workers=0, seed=0) as opened:
        opened.reset()
        return opened._origin.shape and rules_in(opened._origin), opened._origin.env_spec


def _fitting(player: Player, env: VecEnv) -> Agent:
    if not isinstance(player, Agent):
        raise UsageError(f"{player.name} drives cars, and this env is not Rocket League")
    if player.training_spec.spaces != (env.observation_space, env.action_space):
        observations, actions = player.training_spec.spaces
        raise UsageError(
            f"{player.name} takes {observations} and gives {actions}, but the env has {env.observation_space} and "
            f"{env.action_space}"
        )
    return player


def _duel_results(first: str, second: str, tally: DuelResults) -> Results:
    by_team_size = {name: _figures(own) for name, own in tally.by_team_size.items()}
    return {"player": first, "opponent": second, **_figures(tally), "by_team_size": by_team_size}


def _figures(tally: DuelResults) -> Results:
    return {
        **{name: getattr(tally, name) for name in ("duels", "wins", "losses", "draws", "score")},
        "interval": list(tally.interval),
        "own_goals": tally.own_goals[0],
        "opponent_own_goals": tally.own_goals[1],
        "touches_per_duel": tally.touches[0] / tally.duels,
        "opponent_touches_per_duel": tally.touches[1] / tally.duels,
        "seconds_per_duel": tally.ticks / TICKS_PER_SECOND / tally.duels,
    }


def _episode_results(name: str, episodes: Episodes) -> Results:
    successes, spread = sum(episodes.successes), mean_interval(episodes.returns)
    success_spread = list(share_interval(successes, 0, len(episodes.successes) - successes))
    return {
        "player": name,
        "episodes": len(episodes.returns),
        "success_rate": episodes.success_rate,
        "success_interval": success_spread if episodes.successes else None,
        "mean_return": episodes.mean_return,
        "return_interval": spread and list(spread),
        "mean_length": float(np.mean(episodes.lengths)),
    }
