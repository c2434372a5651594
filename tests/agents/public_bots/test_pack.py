from pathlib import Path

import pytest

from rlgym_sb3.agents.public_bots.pack import BOTS, VARIABLE, download_folder, has_weights, weights_file
from rlgym_sb3.common.errors import UsageError

NEXTO = "RLBotPack/Necto/Nexto/nexto-model.pt"
SHARED = Path(__file__).parents[3].parent / "shared" / "public_bots"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE", "LOCALAPPDATA", "XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv(VARIABLE, raising=False)


def put(file, size=1):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(bytes(size))
    return file


@pytest.mark.parametrize("top", ["RLBotPack-master", "RLBotPack-0033a98", "RLBotPack"])
@pytest.mark.parametrize("levels_up", range(4))
def test_the_variable_may_name_any_folder_above_the_bots(top, levels_up, tmp_path, monkeypatch):
    file = put(tmp_path / "my [bots]" / top / top / NEXTO)
    monkeypatch.setenv(VARIABLE, str(file.parents[2 + levels_up]))
    assert weights_file("nexto") == file


@pytest.mark.parametrize("value", ["~/my bots", '"~/my bots"', " '~/my bots/' ", "my bots"])
def test_the_variable_is_read_as_people_type_it(value, tmp_path, monkeypatch):
    file = put(tmp_path / "my bots" / NEXTO)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(VARIABLE, value)
    assert weights_file("nexto") == file


@pytest.mark.parametrize("find", [weights_file, has_weights])
@pytest.mark.parametrize(
    ("value", "fault"),
    [("~", "has none of"), ("~/typo", "is not a folder"), ("~nobody-at-all", "is not a"), ("x" * 5000, "is not a")],
    ids=["no pack", "no folder", "no user", "too long"],
)
def test_a_wrong_variable_is_an_error_even_if_there_is_a_download(find, value, fault, monkeypatch):
    put(download_folder() / NEXTO)
    monkeypatch.setenv(VARIABLE, value)
    with pytest.raises(UsageError, match=f"{VARIABLE} names .*, which {fault}"):
        find("nexto")


def test_a_named_pack_may_lack_a_bot(tmp_path, monkeypatch):
    put(tmp_path / NEXTO)
    put(download_folder() / "RLBotPack/Element/model.p")
    monkeypatch.setenv(VARIABLE, str(tmp_path))
    assert [has_weights(name) for name in ("element", "necto", "nexto")] == [False, False, True]
    with pytest.raises(UsageError, match=f"{VARIABLE} names .* lacks Element's weights"):
        weights_file("element")


@pytest.mark.parametrize(
    ("gui", "is_windows"),
    [("RLBotGUIX", True), ("RLBotGUI", True), (".RLBotGUI", False), ("Library/Application Support/rlbotgui", False)],
)
def test_rlbots_own_pack_is_found(gui, is_windows, tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, "")
    if not is_windows:
        monkeypatch.delenv("LOCALAPPDATA")
    file = put(tmp_path / gui / "RLBotPackDeletable/RLBotPack-master" / NEXTO)
    assert weights_file("nexto") == file


def test_rlbots_pack_comes_before_the_download_unless_its_file_is_damaged(tmp_path):
    size = BOTS["nexto"].weights.size
    ours = put(download_folder() / NEXTO, size)
    theirs = put(tmp_path / "RLBotGUIX/RLBotPackDeletable/RLBotPack-master" / NEXTO, size)
    assert weights_file("nexto") == theirs
    put(theirs, size // 2)
    assert weights_file("nexto") == ours


def test_without_the_weights_the_error_says_how_to_get_them():
    assert not has_weights("necto")
    with pytest.raises(UsageError, match=f"Necto's weights .* `rlgym-sb3 download-bots`.* set {VARIABLE}"):
        weights_file("necto")


@pytest.mark.skipif(not SHARED.exists(), reason="needs ../shared/public_bots")
def test_the_paths_are_those_of_a_real_pack(monkeypatch):
    monkeypatch.setenv(VARIABLE, str(SHARED))
    assert [weights_file(name).name for name in BOTS] == ["model.p", "necto-model.pt", "nexto-model.pt"]
