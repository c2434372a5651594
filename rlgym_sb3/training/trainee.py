"""What the tuner's jobs still import."""

from rlgym_sb3.training.trainer import Trainer


class Trainee(Trainer):
    @property
    def setup(self) -> Trainer:
        return self
