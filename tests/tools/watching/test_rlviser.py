"""The real client, and a script of RLViser's name in place of the viewer. The client's ports are fixed."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in is a script")

LISTENING = f"""#!{sys.executable}
import socket
with socket.socket(type=socket.SOCK_DGRAM) as port, open("sizes", "w", buffering=1) as sizes:
    port.bind(("127.0.0.1", 45243))
    port.settimeout(60)
    while (message := port.recv(65536)) != bytes(1):  # the client's word to quit
        print(len(message), file=sizes)
"""


def watch_with(program, folder):
    (folder / "rlviser").write_text(program)
    (folder / "rlviser").chmod(0o755)
    command = [sys.executable, "-m", "rlgym_sb3.enjoy", "chaser", "--rlviser", "--seconds", "2.5"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=100)


@pytest.fixture(autouse=True)
def some_display(monkeypatch):
    monkeypatch.setenv("DISPLAY", "never opened")


def test_the_viewer_is_started_fed_and_closed(tmp_path):
    assert watch_with(LISTENING, tmp_path).returncode == 0
    assert sum(int(size) > 500 for size in (tmp_path / "sizes").read_text().split()) > 5


def test_a_viewer_that_ends_at_once_is_named(tmp_path):
    ended = watch_with("#!/bin/sh\nexit 1\n", tmp_path)
    assert ended.returncode == 2
    assert "rlviser did not start, or ended at once" in ended.stderr


def test_a_missing_program_display_or_extra_is_named(tmp_path, monkeypatch, refused):
    monkeypatch.chdir(tmp_path)
    assert f"there is no rlviser in {tmp_path}" in refused("enjoy", "chaser", "--rlviser")
    monkeypatch.delenv("DISPLAY")
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    assert "RLViser needs a display" in refused("enjoy", "chaser", "--rlviser")
    monkeypatch.setitem(sys.modules, "rlgym.rocket_league.rlviser", None)
    assert "rlgym-sb3[rlviser]" in refused("enjoy", "chaser", "--rlviser")
