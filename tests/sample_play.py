"""The play in which rare moments are arranged, shared between tests."""

from functools import cache
from unittest import mock

import numpy as np

from rlgym_sb3 import RLGymVecEnv, Task, _core
from rlgym_sb3.tasks.reward_conversion.sample_play import SamplePlay
from rlgym_sb3.tasks.reward_conversion.scenarios import Scenario, smash
from tests.real_play import Step


@cache
def sample_play(team_size=1):
    return SamplePlay(Task(team_size=team_size))


@cache
def short_play():
    """For tests that need no moment rarer than a touch."""
    with mock.patch("rlgym_sb3.tasks.reward_conversion.sample_play.SCENARIOS", [Scenario(smash, 0.5, 30)]):
        return SamplePlay(Task())


def native_histories(rewards, steps=38):
    """The 2v2 episodes, played again by native matches, up to a goal."""
    episodes = sample_play(2).episodes
    task = Task(team_size=2, action="continuous", rewards=rewards, ends=[])
    with RLGymVecEnv(task, len(episodes), seed=0) as env:
        env.reset()
        for match, episode in enumerate(episodes):
            env.env_method("set_state", _core.game_state_of(episode.records[0], episode.agents), indices=4 * match)
        played = [[] for _ in episodes]
        for step in range(steps):
            terms = env.reward_terms()
            for match, (history, episode) in enumerate(zip(played, episodes, strict=True)):
                if step < len(episode.records) and not (history and history[-1].state.goal_scored):
                    earned = {label: values[4 * match : 4 * match + 4] for label, values in terms.items()}
                    history.append(Step(env.get_attr("state", 4 * match)[0], None, earned, None, None))
            env.step(np.concatenate([own.controls[min(step, len(own.controls) - 1)] for own in episodes]))
    return played
