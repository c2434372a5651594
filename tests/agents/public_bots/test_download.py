"""Against a server on this machine, with made-up files."""

import hashlib
import io
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from rlgym_sb3.__main__ import main
from rlgym_sb3.agents.public_bots import download, pack
from tests.full_disk import room_for

NEXTO = "RLBotPack/Necto/Nexto/nexto-model.pt"
SIZE = 3000


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.removeprefix("/pack/")
        self.server.asked.append(path)
        with suppress(ConnectionError):
            self.server.faults.get(path, whole)(self, self.server.files[path])

    def answer(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def whole(handler, content):
    handler.answer(content, Content_Length=len(content))


def endless(handler, content):
    handler.answer(content)
    while True:
        handler.wfile.write(content)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    """It stands for GitHub too, so that no test can reach that."""
    for name in ("HOME", "LOCALAPPDATA", "XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv(pack.VARIABLE, raising=False)
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.files, server.faults, server.asked = {}, {}, []
        server.url = f"http://127.0.0.1:{server.server_port}/pack"
        rng = np.random.default_rng(0)

        def made_up(file):
            content = server.files.setdefault(file.path, rng.bytes(SIZE))
            return file._replace(size=SIZE, sha256=hashlib.sha256(content).hexdigest())

        for name, bot in pack.BOTS.items():
            licence = bot.licence._replace(file=made_up(bot.licence.file))
            monkeypatch.setitem(pack.BOTS, name, bot._replace(licence=licence, weights=made_up(bot.weights)))
        monkeypatch.setattr("rlgym_sb3.download_bots.GITHUB_URL", server.url)
        threading.Thread(target=server.serve_forever, args=(0.002,)).start()
        yield server
        server.shutdown()


def downloaded():
    folder = pack.download_folder()
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_it_shows_the_licences_asks_and_only_then_downloads(mirror, monkeypatch, capsys):
    def answer(_):
        shown = capsys.readouterr().out
        assert all(words in shown for words in ("Rangler", "MIT", "Rolv, Soren", "CC BY-NC-SA 4.0", "commercially"))
        assert not mirror.asked
        return " Y "

    monkeypatch.setattr("sys.stdin", Terminal())
    monkeypatch.setattr("builtins.input", answer)
    main(["download-bots"])
    assert downloaded() == mirror.files
    assert len(mirror.asked) == 5
    assert pack.weights_file("nexto").read_bytes() == mirror.files[NEXTO]


@pytest.mark.parametrize(
    ("stdin", "reason"),
    [
        (Terminal("n\n"), "not accepted"),
        (Terminal("\n"), "not accepted"),
        (Terminal(""), "no terminal.*--yes"),
        (io.StringIO("y\n"), "no terminal.*--yes"),
        (None, "no terminal.*--yes"),
    ],
)
def test_without_consent_nothing_is_fetched(stdin, reason, mirror, monkeypatch, refused):
    monkeypatch.setattr("sys.stdin", stdin)
    assert re.search(reason, refused("download-bots"))
    assert not mirror.asked
    assert not pack.download_folder().exists()


def test_one_bot_comes_with_its_licence_from_the_mirror_that_is_named(mirror, monkeypatch, capsys):
    monkeypatch.setattr("rlgym_sb3.download_bots.GITHUB_URL", f"{mirror.url}/elsewhere")
    main(["download-bots", "element", "--yes", "--url", f"{mirror.url}/"])
    assert mirror.asked == ["LICENSE", "RLBotPack/Element/model.p"]
    assert "Necto" not in capsys.readouterr().out


def test_only_what_is_damaged_is_fetched_again(mirror, capsys):
    main(["download-bots", "--yes"])
    mirror.asked.clear()
    main(["download-bots"])
    assert "nothing to download" in capsys.readouterr().out
    pack.weights_file("nexto").write_bytes(bytes(SIZE))
    main(["download-bots", "--yes"])
    assert mirror.asked == [NEXTO]
    assert downloaded() == mirror.files | {f"set_aside_1/{NEXTO}": bytes(SIZE)}


FAULTS = {
    "HTTP 404 Not Found. Check the address": lambda handler, _: handler.answer(b"", 404),
    "HTTP 503 Service Unavailable. Try again": lambda handler, _: handler.answer(b"", 503),
    "HTTP 302": lambda handler, _: handler.answer(b"", 302, Location=handler.path),
    "ended after 100 of its 3,000 bytes": lambda handler, content: handler.answer(content[:100], Content_Length=SIZE),
    "ended early": lambda handler, content: handler.answer(b"fff\r\n" + content[:9], Transfer_Encoding="chunked"),
    "wrong checksum": lambda handler, content: whole(handler, content[::-1]),
    "longer than the 3,000 bytes": endless,
    "without response": lambda *_: None,
    r"\x1b[2J": lambda handler, _: handler.wfile.write(b"\x1b[2J\r\n"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failed_download_says_why_and_leaves_no_part_of_the_file(fault, mirror, refused):
    mirror.faults[NEXTO] = FAULTS[fault]
    error = refused("download-bots", "--yes")
    assert fault in error
    assert f"{mirror.url}/{NEXTO}" in error
    assert error.rstrip("\n").isprintable()
    assert downloaded() == {path: content for path, content in mirror.files.items() if path != NEXTO}


def test_a_redirect_is_followed_without_waiting_for_its_body(mirror, monkeypatch):
    def redirect(handler, _):
        del mirror.faults["LICENSE"]
        handler.answer(b"", 302, Location=handler.path, Content_Length=SIZE)
        handler.rfile.read()

    monkeypatch.setattr(download, "_SECONDS_OF_SILENCE", 5)
    mirror.faults["LICENSE"] = redirect
    main(["download-bots", "--yes"])
    assert downloaded() == mirror.files


def test_a_silent_server_is_given_up(mirror, monkeypatch, refused):
    monkeypatch.setattr(download, "_SECONDS_OF_SILENCE", 0.05)
    mirror.faults["LICENSE"] = lambda handler, _: handler.rfile.read()
    assert "timed out. Check your connection" in refused("download-bots", "--yes")


def test_a_server_that_is_down_is_reported(mirror, refused):
    mirror.shutdown()
    mirror.server_close()
    assert re.search("refused.* Check your connection", refused("download-bots", "--yes"))


def test_a_full_disk_leaves_no_part_of_a_file(refused):
    with room_for(SIZE // 2):
        error = refused("download-bots", "--yes")
    assert "cannot write" in error
    assert not downloaded()


@pytest.mark.parametrize(
    "url", ["", "{host}/pack", "ftp://{host}", "http://", "http://{host}x", "http://me:hunter2@{host}", "{url}?hunter2"]
)
def test_a_wrong_url_is_refused_and_not_repeated(url, mirror, refused):
    error = refused("download-bots", "--yes", "--url", url.format(host=mirror.url.split("/")[2], url=mirror.url))
    assert "--url is the address" in error
    assert "hunter2" not in error
    assert not mirror.asked


def test_an_unknown_bot_is_refused(refused):
    assert "Did you mean 'nexto'?" in refused("download-bots", "Nexto", "--yes")


def test_it_says_when_the_variable_hides_the_download(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv(pack.VARIABLE, str(tmp_path))
    main(["download-bots", "--yes"])
    assert "Unset it to use the download" in capsys.readouterr().out
