from concurrent.futures import ThreadPoolExecutor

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
