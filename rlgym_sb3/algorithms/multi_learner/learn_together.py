"""Runs several models' `learn()` in the same matches."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback
from stable_baselines3.common.type_aliases import MaybeCallback

from rlgym_sb3.algorithms.multi_learner.learner import Learner
from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.common.validation import whole_number
from rlgym_sb3.envs.split_env import GroupEnv, SharedEnv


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
    views = _views_of(models)
    budgets = _budgets_of(list(models), total_timesteps, frozen)
    callback_lists = _callbacks_of(list(models), callbacks)
    learners = [
        Learner(name, model, views[name], budgets.get(name), callback_lists[name], reset_num_timesteps)
        for name, model in models.items()
    ]
    shared = learners[0].view.shared
    # Each model knows where the episodes stand, and so do the wrappers on its view.
    followers: list[object] = [follower for learner in learners for follower in (learner.model, learner.env)]
    is_up_to_date = shared.can_continue(followers)
    if reset_num_timesteps or not is_up_to_date or any(model._last_obs is None for model in models.values()):
        observations = shared.reset()
        for learner in learners:
            learner.restart_from(observations[learner.view.name])
    with ExitStack() as undo:
        for learner in learners:
            learner.view.driver = learner
            undo.callback(setattr, learner.view, "driver", None)
            undo.callback(learner.cancel)
        if _play(shared, learners):
            shared.note_finish(followers)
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


def _views_of(models: Any) -> dict[str, GroupEnv]:
    """Each model's view. Together they are exactly those of one split."""
    if not isinstance(models, Mapping) or not models or not all(isinstance(name, str) for name in models):
        raise UsageError(f"models must be a dict by name, such as {{'blue': ..., 'orange': ...}}, not {models!r:.200}")
    views = {name: _view_of(name, model) for name, model in models.items()}
    first = next(iter(views))
    shared = views[first].shared
    model_on: dict[str, str] = {}
    for name, view in views.items():
        if view.shared is not shared:
            raise UsageError(f"the views of {first!r} and {name!r} come from different calls of split_env")
        if view.name in model_on:
            raise UsageError(f"{model_on[view.name]!r} and {name!r} are both on the view {view.name!r}")
        model_on[view.name] = name
    if unplayed := [group for group in shared.groups.rows if group not in model_on]:
        raise UsageError(f"every view needs a model, and these have none: {unplayed}")
    if views[first].driver is not None:
        raise UsageError("learn_together is already running on these views")
    return views


def _budgets_of(names: list[str], total_timesteps: Any, frozen: Any) -> dict[str, int]:
    """The steps of each model that is to learn."""
    if not isinstance(frozen, Iterable):
        raise UsageError(f"frozen must be a list of the models' names, not {frozen!r:.200}")
    frozen = [frozen] if isinstance(frozen, str) else list(frozen)
    _require_known("frozen", frozen, names)
    if not isinstance(total_timesteps, Mapping):
        total_timesteps = dict.fromkeys(names, total_timesteps)
    _require_known("total_timesteps", total_timesteps, names)
    budgets = {}
    for name in names:
        if name not in frozen:
            budget = total_timesteps.get(name)
            if isinstance(budget, float) and budget.is_integer():  # SB3's users write 1e6.
                budget = int(budget)
            if (budget := whole_number(f"total_timesteps of {name!r}", budget, least=1)) is None:
                raise UsageError(f"total_timesteps has no number for {name!r}: give it one, or list it in frozen=")
            budgets[name] = budget
    if not budgets:
        raise UsageError("every model is frozen, so none would learn")
    return budgets


def _callbacks_of(names: list[str], callbacks: Any) -> dict[str, list[BaseCallback]]:
    callbacks = {} if callbacks is None else callbacks
    if not isinstance(callbacks, Mapping):
        raise UsageError(f"callbacks must be a dict by model, such as {{{names[0]!r}: ...}}, not {callbacks!r:.200}")
    _require_known("callbacks", callbacks, names)
    lists = {name: _callback_list(name, callbacks.get(name)) for name in names}
    for callback, count in Counter(each for listed in lists.values() for each in set(_flattened(listed))).items():
        if count > 1:
            raise UsageError(f"one {type(callback).__name__} is given to {count} models: make one for each")
    return lists


def _view_of(name: str, model: Any) -> GroupEnv:
    if not isinstance(model, BaseAlgorithm):
        raise UsageError(f"{name!r} must be an SB3 model, not {model!r:.200}")
    view = None if model.env is None else model.env.unwrapped
    if not isinstance(view, GroupEnv):
        raise UsageError(
            f"the model {name!r} is not on a view from split_env. Build it on one, or load it with env=view."
        )
    return view


def _require_known(argument: str, given: Iterable[Any], names: list[str]) -> None:
    for name in given:
        if name not in names:
            raise UsageError(f"{argument}: {unknown_name('model', name, names)}")


def _callback_list(name: str, given: Any) -> list[BaseCallback]:
    listed = [] if given is None else given if isinstance(given, list | tuple) else [given]
    for callback in listed:
        if isinstance(callback, type) or not (isinstance(callback, BaseCallback) or callable(callback)):
            raise UsageError(f"a callback of {name!r} must be a BaseCallback or a function, not {callback!r:.200}")
    return [callback if isinstance(callback, BaseCallback) else ConvertCallback(callback) for callback in listed]


def _flattened(callbacks: list[BaseCallback]) -> Iterator[BaseCallback]:
    for callback in callbacks:
        yield from _flattened(callback.callbacks) if isinstance(callback, CallbackList) else [callback]
