import numpy as np
import pytest
from PIL import Image

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.game.rendering import video
from rlgym_sb3.game.rendering.style import BACKDROP, TEAMS
from tests.game.rendering.pictures import read_video


@pytest.mark.parametrize("name", ["-a: b$'.mp4", "odd ü.GIF"])
def test_every_picture_arrives_in_order_and_at_its_rate(tmp_path, name):
    colors = [BACKDROP] * 10 + [TEAMS[0]] * 20 + [TEAMS[1]] * 20
    with video.recording(file := tmp_path / "new" / name) as add:
        for color in colors:
            add(Image.new("RGB", (321, 65), color))
    assert list(file.parent.iterdir()) == [file]
    facts, frames = read_video(file)
    np.testing.assert_allclose([frame[30, 30] for frame in frames], colors, atol=6)
    assert facts["duration"] == pytest.approx(50 / video.frames_a_second(file), abs=0.02)


def test_a_recording_that_fails_leaves_the_former_one(tmp_path, monkeypatch):
    (file := tmp_path / "out.mp4").write_bytes(b"former")

    def record(error=None):
        with video.recording(file) as add:
            for _ in range(50):
                add(Image.new("RGB", (320, 320)))
            if error:
                raise error

    with pytest.raises(ZeroDivisionError):
        record(ZeroDivisionError)
    monkeypatch.setitem(video._ENCODING, ".mp4", ["-c:v", "absent"])
    with pytest.raises(UsageError, match=r"(?s)ffmpeg cannot write .*out\.mp4.*absent"):
        record()
    assert [own.read_bytes() for own in tmp_path.iterdir()] == [b"former"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.avi", "ends in .mp4 or .gif"), ("file/a.gif", "cannot write"), ("folder.gif", "is a folder")],
)
def test_a_file_that_cannot_be_written_is_refused_before_any_play(tmp_path, name, message):
    (tmp_path / "file").touch()
    (tmp_path / "folder.gif").mkdir()
    with pytest.raises(UsageError, match=message), video.recording(tmp_path / name):
        pytest.fail("it began")
