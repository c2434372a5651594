from concurrent.futures import ThreadPoolExecutor

import pytest

from rlgym_sb3.harness.run_folder import RunFolder


def test_runs_that_start_together_get_their_own_folders(tmp_path):
    (tmp_path / "ppo" / "My-v0_9").mkdir(parents=True)
    (tmp_path / "ppo" / "My-v0_other_70").mkdir()
    with ThreadPoolExecutor(8) as pool:
        names = set(pool.map(lambda _: RunFolder.create(tmp_path, "ppo", "My-v0").path.name, range(16)))
    assert names == {f"My-v0_{number}" for number in range(10, 26)}


def test_a_save_that_fails_leaves_the_last_model_whole(tmp_path):
    class FullDisk:
        def save(self, path):
            with open(path, "w") as file:  # noqa: PTH123
                file.write("half")
            raise OSError("No space left on device")

    folder = RunFolder.create(tmp_path, "ppo", "My-v0")
    folder.model_file.write_text("whole")
    with pytest.raises(OSError, match="No space"):
        folder.save(FullDisk())
    assert folder.model_file.read_text() == "whole"
