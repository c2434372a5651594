from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

from rlgym_sb3.common import atomic_files
from rlgym_sb3.training.runs.folder import RunFolder


def test_runs_that_start_together_get_their_own_folders(tmp_path):
    (tmp_path / "ppo" / "My-v0_9").mkdir(parents=True)
    (tmp_path / "ppo" / "My-v0_other_70").mkdir()

    def create(number):
        return RunFolder.create(tmp_path, "ppo", "My-v0", lambda own: own.file("mine").write_text(str(number)))

    with ThreadPoolExecutor(8) as pool:
        folders = list(pool.map(create, range(16)))
    assert {folder.path.name for folder in folders} == {f"My-v0_{number}" for number in range(10, 26)}
    assert [int(folder.file("mine").read_text()) for folder in folders] == list(range(16))


def test_a_new_run_waits_for_a_virus_scanner_on_windows(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(13, "Access is denied")], Path.replace

    def once_scanned(source, target):
        if refusals:
            raise refusals.pop()
        replace(source, target)

    monkeypatch.setattr(atomic_files, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(Path, "rename", once_scanned)
    monkeypatch.setattr(Path, "replace", once_scanned)
    folder = RunFolder.create(tmp_path, "ppo", "Env-v0", lambda draft: draft.file("run.yml").write_text("filled"))
    assert not refusals
    assert list((tmp_path / "ppo").iterdir()) == [folder.path] == [tmp_path / "ppo/Env-v0_1"]
    assert folder.file("run.yml").read_text() == "filled"
