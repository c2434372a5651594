"""Refuses a teacher and a student that do not go together, before either has played."""

from typing import Any

import numpy as np
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.agents.agent import Agent, GameSpec
from rlgym_sb3.agents.components.fingerprint import Fingerprint
from rlgym_sb3.agents.components.from_env import fitted
from rlgym_sb3.agents.components.from_task import TaskComponents
from rlgym_sb3.agents.players.base import USUAL_TICK_SKIP, Player, PlayerError
from rlgym_sb3.agents.players.checks import try_out
from rlgym_sb3.agents.policy.module import PolicyModule
from rlgym_sb3.agents.public_bots.player import PublicBot
from rlgym_sb3.agents.storage.sb3_files import sees_alike
from rlgym_sb3.algorithms.distillation.action_matching import ActionMatcher
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.agent_capture import training_spec_in
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.game.team_sizes import TeamSize


def check_student(model: Any) -> None:
    if not isinstance(model, OnPolicyAlgorithm):
        raise UsageError(f"The student must be an on-policy model, such as PPO, not {type(model).__name__}.")
    if model.env is None:
        raise UsageError("The student has no env to learn in. Load it with env=.")
    if model.policy.squash_output:
        raise UsageError("A student with squash_output cannot be taught. Leave that out of its policy_kwargs.")
    student = PolicyModule(model.policy)
    if not student.has_distribution:
        raise UsageError("A student with a distribution class of your own cannot be taught. Use one of SB3's.")
    if student.is_masked and not model.env.has_attr("action_masks"):
        raise UsageError("The student needs action masks, and its env has none.")


def check_teacher(teacher: Any, env: VecEnv) -> None:
    """:param env: The student's."""
    if not isinstance(teacher, Agent | PublicBot):
        raise UsageError(f"The teacher must be a trained agent or a public bot, from load_agent, not {teacher!r:.200}")
    base = env.unwrapped
    shapes = base._origin.cars.shapes if isinstance(base, RLGymVecEnv) else [None]
    if (isinstance(teacher, PublicBot) or teacher.training_spec.game is not None) and not all(shapes):
        raise UsageError(
            f"The teacher {teacher.name} plays Rocket League, and the student's env is not an RLGymVecEnv of that game."
        )
    teams = list(filter(None, dict.fromkeys(shapes)))
    if teams and env.action_space != base.action_space:
        raise UsageError(
            f"A wrapper changes the student's actions to {env.action_space}, so the teacher's cannot be matched to "
            "them. Move its work into the action parser."
        )
    if isinstance(teacher, PublicBot):
        _check_public_bot(teacher, game_of(env), teams)
        return
    if (game := teacher.training_spec.game) is None and teams:
        other_game = teacher.training_spec.gymnasium_id or "another game"
        raise UsageError(f"The teacher {teacher.name} was trained on {other_game}, and cannot drive a car.")
    if game is not None:
        _check_play(teacher, game, env, teams)
        return
    _check_same(teacher, "action space", teacher.training_spec.spaces.action, env.action_space)
    if not sees_alike(observations := teacher.training_spec.spaces.observation, base.observation_space):
        _check_same(teacher, "env's observation space", observations, base.observation_space)
    if teacher.policy.is_masked and not base.has_attr("action_masks"):
        raise UsageError(f"The teacher {teacher.name} needs action masks, and the student's env has none.")


def acts_alike(teacher: Agent, env: VecEnv) -> bool:
    """Whether each action means the same to the teacher as to the student, whose env this is."""
    if (game := teacher.training_spec.game) is None:
        return True
    students = game_of(env)
    taught, learning = game.components, students.components
    if (taught.spaces.action, taught.is_symmetric) != (learning.spaces.action, learning.is_symmetric):
        return False
    if isinstance(taught, TaskComponents) and isinstance(learning, TaskComponents):
        return taught.action == learning.action
    try:
        # In the same teams, two fingerprints parse the same actions in the same states.
        fingerprint = Fingerprint.of(taught, students.shape, is_masked=False)
    except PlayerError as error:
        raise UsageError(f"The teacher {teacher.name} {error}") from error.__cause__
    ours, theirs = (fitted(each.controls, game.tick_skip) for each in (fingerprint, students.fingerprint))
    return bool(np.allclose(ours, theirs, rtol=0, atol=1e-4))


def game_of(env: VecEnv) -> GameSpec:
    """How a student plays in an env that is known to be Rocket League."""
    game = training_spec_in(env, is_masked=False).game
    assert game is not None
    return game


def _check_public_bot(teacher: PublicBot, students: GameSpec, shapes: list[TeamSize]) -> None:
    """The student may have another action delay."""
    _check_same(teacher, "tick skip", USUAL_TICK_SKIP, students.tick_skip)
    ActionMatcher(students)
    _try_out(teacher, shapes)


def _check_play(teacher: Agent, game: GameSpec, env: VecEnv, shapes: list[TeamSize]) -> None:
    students = game_of(env)
    _check_same(teacher, "tick skip", game.tick_skip, students.tick_skip)
    are_tasks = isinstance(game.components, TaskComponents) and isinstance(students.components, TaskComponents)
    if are_tasks and game.parser_delay != students.parser_delay:
        _check_same(teacher, "action delay", game.action_delay, students.action_delay)
    _try_out(teacher, shapes)
    if not acts_alike(teacher, env):
        ActionMatcher(game, "the teacher")
        ActionMatcher(students)


def _try_out(teacher: Agent | PublicBot, shapes: list[TeamSize]) -> None:
    try:
        for shape in shapes:
            try_out(teacher, shape)
    except UsageError as error:
        raise UsageError(f"The teacher {error}") from error.__cause__


def _check_same(teacher: Player, what: str, teachers: object, students: object) -> None:
    if teachers != students:
        raise UsageError(
            f"The student's {what} must be that of the teacher {teacher.name}, which is {teachers}, not {students}."
        )
