"""Decides when a training saves."""

import time
import warnings
from collections.abc import Callable
from pathlib import Path

from stable_baselines3.common.callbacks import BaseCallback

from rlgym_sb3.common.errors import CannotWriteError
from rlgym_sb3.training.checkpoints.checkpoint import require_finite
from rlgym_sb3.training.config.settings import RunSettings

_SECONDS_BETWEEN_LOOKS = 0.5


class SaveCallback(BaseCallback):
    """Saves on schedule and on request, and stops a training that has diverged.

    :param save: Takes whether to say so.
    :param request: Gives the file whose presence asks for a checkpoint, and which is deleted once there is one.
    :param within_rollouts: Whether it may save there too, and not only between them.
    """

    def __init__(
        self,
        settings: RunSettings,
        save: Callable[[bool], object],
        request: Callable[[], Path],
        within_rollouts: bool = True,
    ) -> None:
        super().__init__()
        self._settings = settings
        self._save = save
        self._request = request
        self._within_rollouts = within_rollouts

    def _on_training_start(self) -> None:
        self._saved_at, self._saved_when = self.model.num_timesteps, time.monotonic()
        self._looked_when = self._checked_when = self._saved_when

    def _on_rollout_start(self) -> None:
        if (now := time.monotonic()) - self._checked_when > _SECONDS_BETWEEN_LOOKS:
            require_finite(self.model)
            self._checked_when = now
        self._save_if_due()

    def _on_step(self) -> bool:
        buffer = getattr(self.model, "rollout_buffer", None)
        # After a rollout's last step, it waits for the update that those steps are about to buy.
        if self._within_rollouts and (buffer is None or buffer.pos < buffer.buffer_size - 1):
            self._save_if_due()
        return True

    def _save_if_due(self) -> None:
        settings, steps, now = self._settings, self.model.num_timesteps, time.monotonic()
        is_asked = False
        if now - self._looked_when > _SECONDS_BETWEEN_LOOKS:
            self._looked_when, is_asked = now, self._request().exists()
        has_passed = any(
            has_passed_multiple(self._saved_at, steps, n) for n in (settings.save_freq, settings.milestone_freq)
        )
        if not (is_asked or has_passed or 0 < settings.save_minutes * 60 < now - self._saved_when):
            return
        try:
            self._save(is_asked)
        except (OSError, CannotWriteError) as error:  # A full disk may be cleared before the next one.
            warnings.warn(f"The checkpoint at {steps:,} steps could not be saved: {error}", stacklevel=1)
        else:
            if is_asked:
                self._request().unlink(missing_ok=True)
        self._saved_at, self._saved_when = steps, time.monotonic()


def has_passed_multiple(before: int, now: int, interval: int) -> bool:
    return interval > 0 and now // interval > before // interval
