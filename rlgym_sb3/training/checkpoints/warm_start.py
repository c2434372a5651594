"""What `-i` takes from a checkpoint, an agent or one of SB3's zip files."""

from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.components.fingerprint import Fingerprint
from rlgym_sb3.agents.components.from_task import TaskComponents
from rlgym_sb3.agents.name_resolution import ModelKind, refuse_public_bot, resolve
from rlgym_sb3.agents.policy.spec import PolicySpec
from rlgym_sb3.agents.policy.wrappers import FrameStackStage, NormalizeStage
from rlgym_sb3.agents.storage.reading import read_agent
from rlgym_sb3.agents.storage.sb3_files import SavedModel, weights_among
from rlgym_sb3.agents.storage.training_state import TrainingState
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tasks.as_trained import brought_up_to_date
from rlgym_sb3.training.checkpoints import restoring
from rlgym_sb3.training.checkpoints.added_features import widened
from rlgym_sb3.training.checkpoints.checkpoint import Checkpoint, statistics_of
from rlgym_sb3.training.checkpoints.replay_buffer import SavedBuffer, carry_over, load_replay_buffer
from rlgym_sb3.training.config.references import CLASS_KEYS, as_data

_NORMALIZATION_KEYS = ("norm_obs", "norm_obs_keys", "clip_obs", "epsilon")


class WarmStart:
    """:param name: A run, a checkpoint, an agent, a zoo name, or a zip file of SB3's or rl-zoo's."""

    def __init__(self, name: str) -> None:
        self.steps = 0
        self.design: dict[str, Any] = {}
        """The settings that its weights depend on, as flags."""
        self.fingerprint: Fingerprint | None = None
        self.timing: dict[str, int] = {}
        """The `tick_skip` and `action_delay` of its task, if it had one."""
        self.public_teacher: str | None = None
        self.is_masked = False
        """Whether it learned under action masks, and so knows nothing of the actions that they ruled out."""
        self.play_temperature = 1.0
        self.checkpoint: Checkpoint | None = None
        self.training_state: TrainingState | None = None
        self._zip: Path | None = None
        self._weights: dict[str, Any] = {}
        self._statistics: dict[str, Array] = {}
        self._layers: dict[str, str] = {}
        refuse_public_bot(name, "trained further")
        if (model := resolve(name)) is None:
            raise UsageError(f"-i: there is no run, checkpoint or agent {name}")
        self.path = model.named
        if model.kind is ModelKind.AGENT:
            self._read_agent(read_agent(model.path))
            if state := TrainingState.of_agent(model.path):
                self.training_state, self._statistics = state, self._statistics | state.statistics
        elif model.kind is ModelKind.CHECKPOINT:
            self._read_checkpoint(Checkpoint(model.path))
        else:
            self._read_zip(model.path)

    def statistics(self) -> dict[str, Array]:
        return self._statistics

    def give_to(self, model: BaseAlgorithm) -> None:
        self._check_layers(model)
        if self._zip is not None:
            restoring.load_zip(model, self._zip)
        elif self.training_state is not None:
            restoring.load_weights(model, self._weights, str(self.path))
            self.training_state.give_moments_to(model.policy)
        else:
            restoring.load_parameters(model, {"policy": self._weights}, str(self.path))
        restoring.load_statistics(model, self._statistics, str(self.path))

    def give_widened_to(self, model: BaseAlgorithm, n_added: int) -> None:
        """For a model whose observation has that many more features at its end."""
        assert self.fingerprint is not None
        self._check_layers(model)
        saved = self._weights
        if self._zip is not None:
            parameters, variables = restoring.read_zip(self._zip, model)
            restoring.load_variables(model, variables)
            saved = weights_among(parameters)  # The average, if there is one, since it goes with the optimiser's state.
        weights = widened(saved, model.policy.state_dict(), self.fingerprint.observations.shape[1], n_added)
        restoring.load_weights(model, weights, str(self.path))
        restoring.load_statistics(model, self._statistics, str(self.path))

    def give_transitions_to(self, model: BaseAlgorithm) -> None:
        if not isinstance(model, OffPolicyAlgorithm) or self._zip is None or load_replay_buffer(model, self._zip):
            return
        if (file := self._zip.with_name("replay_buffer.pkl")).is_file():  # as in rl-zoo
            with file.open("rb") as stream:
                carry_over(SavedBuffer.of_pickle(stream, str(file)), model)

    def _read_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.public_teacher = checkpoint.state.run.public_teacher if checkpoint.state.run else None
        self._zip, self.steps = checkpoint.file, checkpoint.state.steps
        self._statistics, self.fingerprint = checkpoint.statistics(), checkpoint.fingerprint()
        if task := checkpoint.state.task:
            self.timing = {name: brought_up_to_date(task)[name] for name in ("tick_skip", "action_delay")}
        self.design = design_settings(checkpoint.state.settings)
        self.is_masked = checkpoint.state.algo == "ppo_mask" or checkpoint.state.settings.get("use_masking", False)
        self.play_temperature = checkpoint.state.settings.get("play_temperature", 1.0)
        checkpoint.require_trust_for(self.design)

    def _read_agent(self, agent: Agent) -> None:
        policy, game = agent.policy, agent.training_spec.game
        self.steps, self._weights = agent.steps, policy.network.state_dict()
        self.public_teacher, self.play_temperature = agent.training_spec.public_teacher, policy.temperature
        self.fingerprint = game.fingerprint if game else None
        if game and isinstance(game.components, TaskComponents):
            self.timing = {"tick_skip": game.tick_skip, "action_delay": game.action_delay}
        self._read_design(policy.design, policy.network)
        self.design |= {"frame_stack": None, "normalize.norm_obs": False}
        for index, stage in enumerate(policy.stages):
            if isinstance(stage, FrameStackStage):
                self.design["frame_stack"] = stage.frames
            elif isinstance(stage, NormalizeStage):
                self._read_normalization(stage.keys, stage.clip, stage.epsilon)
                for key in stage.keys:
                    moments = {field: policy.statistics[f"{index}.{field}.{key}"] for field in ("mean", "var")}
                    moments["count"] = np.array(max(agent.steps, 1.0))
                    self._statistics |= {f"{field}.observations.{key}": value for field, value in moments.items()}

    def _read_zip(self, file: Path) -> None:
        model = SavedModel(file)
        self._zip, self.steps = file, model.steps
        self.play_temperature = model.stored.get("play_temperature", 1.0)
        self._read_design(model.design, model.network)
        self.design["normalize.norm_obs"] = False
        if model.run is not None:
            self.design["frame_stack"] = model.run.frame_stack if model.run.frame_stack > 1 else None
        if normalizer := model.normalizer():
            self._statistics = statistics_of(normalizer)
            if normalizer.norm_obs:
                self._read_normalization(normalizer.norm_obs_keys or [""], normalizer.clip_obs, normalizer.epsilon)

    def _read_design(self, design: PolicySpec, network: BasePolicy) -> None:
        kwargs, self.is_masked = PolicySpec.without_optimizer(design.kwargs), design.is_masked
        if _names_a_class(kwargs):
            raise UsageError(f"-i: the policy_kwargs of {self.path} have text in the place of a class: {kwargs!r:.300}")
        if kwargs.pop("use_sde", False):
            self.design["use_sde"] = True
        try:
            self.design["policy_kwargs"] = as_data(kwargs)
        except UsageError:  # A class that the agent brought has no name to import, so the settings must do.
            self._layers = _layers_of(network)

    def _check_layers(self, model: BaseAlgorithm) -> None:
        """The weights would fit whatever the activation."""
        layers = _layers_of(model.policy)
        for name, kind in self._layers.items():
            if layers.get(name) != kind:
                raise UsageError(
                    f"-i: the layer {name} is {kind} in {self.path}, and {layers.get(name, 'absent')} here. Its "
                    "classes have no module that a run could import: put them in one, and name them in policy_kwargs."
                )

    def _read_normalization(self, keys: list[str], clip: float, epsilon: float) -> None:
        values = (True, None if keys == [""] else keys, clip, epsilon)
        self.design |= {f"normalize.{key}": value for key, value in zip(_NORMALIZATION_KEYS, values, strict=True)}


def _names_a_class(kwargs: dict[str, Any]) -> bool:
    """Text that a policy ignores would be imported once it has become a run's setting."""
    endings = (*CLASS_KEYS, "_kwargs")
    return any(
        _names_a_class(value) if isinstance(value, dict) else isinstance(value, str) and str(key).endswith(endings)
        for key, value in kwargs.items()
    )


def _layers_of(network: BasePolicy) -> dict[str, str]:
    return {name: type(layer).__name__ for name, layer in network.named_modules() if name}


def design_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Those of stored settings that give the weights their meaning, as flags."""
    kwargs = {key: value for key, value in settings["policy_kwargs"].items() if not key.startswith("optimizer_")}
    design = {"policy_kwargs": kwargs, "frame_stack": settings["frame_stack"]}
    design |= {"use_sde": True} if settings.get("use_sde") else {}
    keys = _NORMALIZATION_KEYS if settings["normalize"]["norm_obs"] else ("norm_obs",)
    return design | {f"normalize.{key}": settings["normalize"][key] for key in keys}
