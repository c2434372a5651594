"""Small runs, and what they leave."""

import csv

from stable_baselines3.common.callbacks import BaseCallback

from rlgym_sb3.agents.storage.checkpoints import checkpoints_in
from rlgym_sb3.train import train
from rlgym_sb3.training.checkpoints.checkpoint import Checkpoint

# Two matches of two cars: a rollout is 64 steps.
SMALL = "n_timesteps: 128, n_envs: 2, n_workers: 0, n_steps: 16, n_epochs: 1, policy_kwargs: {net_arch: [8]}"
OFF_POLICY = (
    "n_timesteps: 128, n_envs: 2, n_workers: 0, buffer_size: 1000, learning_starts: 32, batch_size: 8, train_freq: 1, "
    "update_ratio: 0.125, policy_kwargs: {net_arch: [8]}"
)
MODELS = []


class Spy(BaseCallback):
    """Keeps each model as its training starts, with `look(model)` then and at each rollout's start."""

    look = staticmethod(lambda model: None)

    def _on_training_start(self):
        MODELS.append((self.model, []))

    def _on_rollout_start(self):
        MODELS[-1][1].append(type(self).look(self.model))

    def _on_step(self):
        return True


SPY = f"{__name__}:Spy"


def write(folder, *settings, base=SMALL):
    """Later settings take the place of the base's."""
    (folder / "conf.yml").write_text(f"base: &base {{{base}}}\ndefault: {{<<: *base, {', '.join(settings)}}}\n")
    return folder / "conf.yml"


def start(folder, *settings, base=SMALL, **arguments):
    return train(conf_file=write(folder, *settings, base=base), log_folder=folder / "logs", **{"seed": 0, **arguments})


def lines(run):
    with (run / "progress.csv").open() as file:
        return list(csv.DictReader(file))


def column(run, key):
    return [float(line[key]) for line in lines(run) if line.get(key)]


def events(run):
    return [line["run/event"] for line in lines(run) if line.get("run/event")]


def saved_steps(folder):
    return [steps for steps, _ in checkpoints_in(folder)]


def latest(run):
    return Checkpoint(checkpoints_in(run)[-1][1])
