from functools import partial

import gymnasium
import numpy as np
import pytest
from PIL import ImageGrab
from stable_baselines3.common.vec_env import VecMonitor, VecVideoRecorder

from rlgym_sb3 import Task
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.game.rendering.painter import FrameState, paint
from rlgym_sb3.game.rendering.pitch import SIZE
from tests.game.rendering.pictures import changed, read_video

pytestmark = pytest.mark.usefixtures("short_probe")

TASK = Task(tick_skip=12)
BACK_ENDS = pytest.mark.parametrize(("source", "n_workers"), [(TASK, 0), (TASK.to_rlgym, 1)], ids=["task", "workers"])
NOTHING = [8, 8]


def score_for(env, side):
    [state] = env.get_attr("state", 0)
    state.ball.position[:], state.ball.linear_velocity[:] = (0, side * 5200, 200), (0, side * 1000, 0)
    env.env_method("set_state", state, indices=0)
    env.step(NOTHING)


@BACK_ENDS
def test_a_picture_has_the_state_and_the_score_and_clock_since_the_reset(make, source, n_workers):
    env = make(source, 1, n_workers=n_workers, render_mode="rgb_array")
    env.reset()
    score_for(env, -1)
    env.reset()
    for side in (1, -1, 1):
        score_for(env, side)
    for _ in range(8):
        env.step(NOTHING)
    np.testing.assert_array_equal(env.render(), paint(FrameState.of(env.get_attr("state", 0)[0], (132, 0, 2, 1))))
    assert env.game_totals().goals == 4


@BACK_ENDS
def test_sb3s_recorder_records_at_real_speed(make, source, n_workers, tmp_path):
    inner = make(source, 1, n_workers=n_workers, render_mode="rgb_array", opponents=["chaser"])
    env = VecVideoRecorder(VecMonitor(inner), str(tmp_path), lambda step: step == 0, video_length=9)
    env.reset()
    for _ in range(10):
        env.step(np.array([8]))
    facts, frames = read_video(next(tmp_path.glob("*.mp4")))
    assert (facts["fps"], facts["size"]) == (10, SIZE)
    assert len(frames) in (9, 10)  # moviepy may round the last one away
    assert len(changed(frames[0], frames[-1], 60)) > 100


def test_of_many_matches_four_are_drawn(make):
    env = make("Soccar2v2-v0", 64, render_mode="rgb_array")
    env.reset()
    assert env.render().shape == (2 * SIZE[1], 2 * SIZE[0], 3)


class RLViserRenderer:
    def render(self, state, shared_info):
        raise AssertionError("it would start the viewer")

    def close(self):
        pass


class SendsElsewhere(RLViserRenderer):
    def render(self, state, shared_info):
        return None


def with_renderer(kind):
    env = TASK.to_rlgym()
    env.renderer = kind()
    return env


@pytest.mark.parametrize("kind", [RLViserRenderer, SendsElsewhere])
def test_a_renderer_that_has_no_pictures_is_passed_over(make, kind):
    env = make(partial(with_renderer, kind), 1, n_workers=0, render_mode="rgb_array")
    env.reset()
    assert env.render().shape == (SIZE[1], SIZE[0], 3)


def test_a_drill_draws_itself_for_gymnasium():
    env = gymnasium.make("Shoot-v0", render_mode="rgb_array", tick_skip=4)
    env.reset(seed=0)
    first = env.render()
    for _ in range(20):
        env.step(18)
    assert len(changed(first, env.render())) > 100
    assert env.metadata["render_fps"] == 30
    is_over = False
    while not is_over:
        last, is_over = env.render(), any(env.step(8)[2:4])
    np.testing.assert_array_equal(env.render(), last)


def test_human_mode_shows_the_picture_in_a_window(make, display):
    env = make(TASK, 1, render_mode="human")
    env.reset()
    for _ in range(3):
        assert env.render() is None
    np.testing.assert_array_equal(ImageGrab.grab((0, 0, *SIZE), xdisplay=display), env.get_images()[0])


def test_human_mode_without_a_display_says_so(make, no_display):
    with pytest.raises(UsageError, match="needs a display"):
        make(TASK, 1, render_mode="human")
