"""Pictures of a VecEnv's matches: those of their own renderers, or else the built-in ones."""

from functools import partial

import numpy as np
from PIL import Image
from stable_baselines3.common.vec_env.base_vec_env import tile_images

from rlgym_sb3.backends import attributes
from rlgym_sb3.backends.base import Backend, DrivableBackend
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.game.rendering.painter import FrameState, paint
from rlgym_sb3.game.rendering.window import Window

# A picture is 1.5 MB, and VecVideoRecorder keeps them all.
_MOST_MATCHES_DRAWN = 4


class Rendering:
    def __init__(self, cars: DrivableBackend, mode: str | None) -> None:
        n_matches = len(cars.rows_per_match)
        renderers = cars.call(attributes.renderer_name, range(n_matches))
        self.with_a_renderer = [match for match, name in enumerate(renderers) if name]
        # Asking RLViser for a picture would start it.
        self._with_pictures = [match for match in self.with_a_renderer if renderers[match] != "RLViserRenderer"]
        self._drawable = [match for match, shape in enumerate(cars.shapes) if shape][:_MOST_MATCHES_DRAWN]
        if mode and not self.with_a_renderer and not self._drawable:
            raise UsageError(f"render_mode={mode!r} needs Rocket League, or an env with a renderer")
        self._window = Window("rlgym_sb3") if mode == "human" and not self.with_a_renderer else None
        self._counts_at_reset = np.zeros((n_matches, 4), int)

    def restart_clocks(self, backend: Backend) -> None:
        self._counts_at_reset = backend.game_counts()

    def pictures(self, backend: Backend) -> list[Array]:
        if self._with_pictures:
            pictures = backend.call(attributes.draw, self._with_pictures)
            if all(np.ndim(picture) == 3 for picture in pictures):
                return pictures
            self._with_pictures = []
        if not self._drawable:
            raise UsageError("Pictures need a renderer whose render() returns an array of (height, width, channels).")
        states = backend.call(partial(attributes.get, "state"), self._drawable)
        counts = (backend.game_counts() - self._counts_at_reset)[self._drawable].tolist()
        return [np.array(paint(FrameState.of(*pair))) for pair in zip(states, counts, strict=True)]

    def show(self, backend: Backend) -> None:
        if self._window is None:
            backend.call(partial(attributes.invoke, "render", (), {}), self.with_a_renderer)
        elif self._window.is_open:
            self._window.show(Image.fromarray(tile_images(self.pictures(backend))))

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
