"""Runs several models' `learn()` in the same matches."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.type_aliases import MaybeCallback

from rlgym_sb3.algorithms.multi_learner.arguments import budgets_of, callbacks_of, views_of
from rlgym_sb3.algorithms.multi_learner.learner import Learner
from rlgym_sb3.envs.splitting.shared_env import SharedEnv


def learn_together(
    models: Mapping[str, BaseAlgorithm],
    total_timesteps: int | Mapping[str, int],
    *,
    frozen: Iterable[str] = (),
    callbacks: Mapping[str, MaybeCallback] | None = None,
    reset_num_timesteps: bool = True,
) -> None:
    """Train each model on its own rows with its own `learn()`. One that has finished plays on until all have.

    An exception, Ctrl-C or a callback that returns False stops them all.

    :param models: By name, one for each view of one `split_env`. They take their turns in this order, and each name
        is that model's `tb_log_name`.
    :param total_timesteps: The steps that each model is to take on its own rows: one number, or one for each name.
    :param frozen: The names of the models that only play. Their weights and `VecNormalize` statistics do not change.
    :param callbacks: By name, what `learn()` takes as `callback`.
    :param reset_num_timesteps: With False, the models' counters go on from the last call, and so do the episodes.
    """
    views = views_of(models)
    budgets = budgets_of(list(models), total_timesteps, frozen)
    callback_lists = callbacks_of(list(models), callbacks)
    learners = [
        Learner(name, model, views[name], budgets.get(name), callback_lists[name], reset_num_timesteps)
        for name, model in models.items()
    ]
    shared = learners[0].view.shared
    is_up_to_date = shared.take_bookmark(_place_holders(learners))
    if reset_num_timesteps or not is_up_to_date or any(model._last_obs is None for model in models.values()):
        observations = shared.reset()
        for learner in learners:
            learner.restart_from(observations[learner.view.name])
    with _driving(shared, learners):
        has_finished = _play(shared, learners)
    if has_finished:
        shared.leave_bookmark(_place_holders(learners))
    for learner in learners:
        learner.end_training()


def _play(shared: SharedEnv, learners: list[Learner]) -> bool:
    """Whether every model reached its budget, as opposed to being stopped by a callback."""
    while True:
        for learner in learners:
            learner.take_turn()
            if learner.asked_to_stop:
                return False
        if not any(learner.is_learning for learner in learners):
            return True
        results = shared.step({learner.view.name: learner.actions for learner in learners})
        for learner in learners:
            learner.result = results[learner.view.name]


@contextmanager
def _driving(shared: SharedEnv, learners: list[Learner]) -> Iterator[None]:
    """However it is left, the threads have ended and the views are free again."""
    try:
        shared.is_in_use = True
        for learner in learners:
            learner.view.driver = learner
        yield
    finally:
        # A stack goes on through a second Ctrl-C. It runs backwards, so a learner in mid-turn is stopped first.
        with ExitStack() as undo:
            undo.callback(setattr, shared, "is_in_use", False)
            for learner in sorted(learners, key=lambda learner: learner.has_turn):
                undo.callback(setattr, learner.view, "driver", None)
                undo.callback(learner.cancel)


def _place_holders(learners: list[Learner]) -> list[object]:
    """Whatever knows where the episodes stand: each model, and the wrappers on its view."""
    return [holder for learner in learners for holder in (learner.model, learner.env)]
