"""The usual way to give SB3 an RLGym env: as `SubprocVecEnv`, but with a row for each car of a process's match."""

import multiprocessing
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from benchmarks.plain_loop import N_ACTIONS
from benchmarks.rivals.envs import sample_observation
from benchmarks.rivals.jobs import Job
from benchmarks.rivals.piped_match import serve


class PipesVecEnv(VecEnv):
    def __init__(self, job: Job, n_matches: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipes, self._processes = [], []
        for _ in range(n_matches):
            near, far = context.Pipe()
            process = context.Process(target=serve, args=(far, job), daemon=True)
            process.start()
            far.close()
            self._pipes.append(near)
            self._processes.append(process)
        self._size = len(sample_observation(job))
        observations = spaces.Box(-np.inf, np.inf, (self._size,), np.float32)
        super().__init__(n_matches * job.rows_a_match, observations, spaces.Discrete(N_ACTIONS))

    def reset(self) -> Any:
        for pipe in self._pipes:
            pipe.send(None)
        return self._rows([pipe.recv() for pipe in self._pipes])

    def step_async(self, actions: Any) -> None:
        for pipe, own in zip(self._pipes, actions.reshape(len(self._pipes), -1).tolist(), strict=True):
            pipe.send(own)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, endings = zip(*(pipe.recv() for pipe in self._pipes), strict=True)
        dones = np.zeros(self.num_envs, bool)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for match, ending in enumerate(endings):
            if ending is not None:
                last_observations = self._rows([ending[0]])
                for row, last in enumerate(last_observations, match * len(last_observations)):
                    dones[row], infos[row] = True, {"terminal_observation": last, "TimeLimit.truncated": ending[1]}
        return self._rows(observations), np.array(rewards, np.float32).ravel(), dones, infos

    def close(self) -> None:
        for pipe in self._pipes:
            pipe.close()
        for process in self._processes:
            process.join()

    def _rows(self, matches: Any) -> Any:
        return np.frombuffer(bytearray().join(matches), np.float32).reshape(-1, self._size)

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if attr_name != "render_mode":
            raise AttributeError(attr_name)
        return [None] * self.num_envs

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("These pipes carry only resets and steps, which is all that PPO asks for.")

    set_attr = env_method = env_is_wrapped = _refuse
