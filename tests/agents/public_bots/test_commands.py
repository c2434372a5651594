"""What the commands that need a model do with a public bot's name."""

import pytest

from rlgym_sb3.__main__ import main
from tests.agents.public_bots.made_up_pack import made_up_pack


@pytest.mark.parametrize(
    "command",
    [
        "export nexto",
        "push_to_hub nexto@2 someone/bot",
        "train --env Soccar1v1-v0 -i necto",
        "benchmark --add element --log-dir zoo",
    ],
)
def test_it_is_refused_with_the_reason(refused, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    assert "is a public bot, which cannot be" in refused(*command.split())
    assert not any(tmp_path.iterdir())


def test_a_run_can_begin_by_distilling_one_and_keeps_its_licence(tmp_path, monkeypatch, capsys, recwarn):
    monkeypatch.chdir(tmp_path)
    settings = "n_envs:2 n_steps:16 batch_size:32 distill_steps:32 policy_kwargs.net_arch:[8]"
    with made_up_pack(tmp_path / "pack"):
        main(f"train --env TouchBall-v0 --distill nexto -n 32 --eval-freq -1 -params {settings}".split())
    said = "".join([*capsys.readouterr(), *(str(warning.message) for warning in recwarn)])
    assert said.count("The student learns from Nexto") == 1
    assert "Distilling: 32 of 32 steps" in said

    # Its licence goes with it, through each way in which one run can begin from another.
    runs = [f"logs/ppo/TouchBall-v0_{number}" for number in range(1, 5)]
    for start in (f"-i {runs[0]}", f"-i {runs[1]}/TouchBall-v0.agent", f"--distill {runs[2]}"):
        main(f"train --env TouchBall-v0 {start} -n 32 --eval-freq -1 -params {settings}".split())
    main(f"train --resume {runs[3]} -n 64".split())
    page = (tmp_path / runs[3] / "TouchBall-v0.agent" / "README.md").read_text("utf-8")
    assert "| steps | 64 |" in page
    assert "It learned from Nexto, by Rolv, Soren and contributors" in page
    assert "CC BY-NC-SA 4.0" in page
