"""An agent in one Gymnasium env, which draws itself."""

from typing import Any

import gymnasium
import numpy as np
from PIL import Image
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.playback.base import Playback

_USUAL_STEPS_A_SECOND = 30
_ATARI_FRAMES_A_SECOND = 60
_THE_ROW = np.zeros(1, int)


class GymnasiumPlayback(Playback):
    """:param env: With none of the wrappers that the agent brings."""

    def __init__(self, env: VecEnv, agent: Agent, seed: int | None) -> None:
        super().__init__()
        self._env, self._rng = env, np.random.default_rng(seed)
        if agent.training_spec.spaces != (env.observation_space, env.action_space):
            env.close()
            raise UsageError(
                f"{agent.name} was trained on other spaces than {env.observation_space}, {env.action_space}"
            )
        self._rate = env.get_attr("metadata")[0].get("render_fps") or _USUAL_STEPS_A_SECOND
        self._is_monitored = env.env_is_wrapped(Monitor)[0]
        self.switch_to(agent)
        env.seed(int(self._rng.integers(2**31)))
        self._observations: Any = env.reset()

    def switch_to(self, agent: Agent) -> None:
        self._is_masked, self._policy = agent.policy.is_masked, agent.policy.in_play(1, self._rng)

    def step(self) -> None:
        masks = np.array(self._env.env_method("action_masks")) if self._is_masked else None
        self._observations, rewards, dones, infos = self._env.step(
            self._policy.act(_THE_ROW, self._observations, masks)
        )
        self._policy.forget(_THE_ROW[dones])
        [info] = infos
        before, self.seconds = self.seconds, (self.steps + 1) / self._rate
        if "frame_number" in info:  # Atari's, whose wrapper plays several frames a step
            self.seconds = max(before + 1 / _ATARI_FRAMES_A_SECOND, info["frame_number"] / _ATARI_FRAMES_A_SECOND)
        if not self._is_monitored:
            self._count_step(float(rewards[0]), bool(dones[0]), info)
        else:  # Only a Monitor knows the env's own rewards and ends, before any wrapper has changed them.
            self._count_step(float(info["episode"]["r"]) if "episode" in info else 0.0, "episode" in info, info)

    def picture(self, seconds: float) -> Image.Image:
        try:
            [pixels] = self._env.get_images()
        except gymnasium.error.DependencyNotInstalled as error:
            raise UsageError(f"the env cannot draw itself: {error}") from None
        if pixels is None:
            raise UsageError("the env gives no pictures with render_mode='rgb_array'")
        return Image.fromarray(pixels).convert("RGB")

    def close(self) -> None:
        self._env.close()
