import json
import sys

import numpy as np
import pytest
from stable_baselines3.common.callbacks import BaseCallback
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rlgym_sb3.__main__ import main
from rlgym_sb3.common.atomic_files import SetAside
from rlgym_sb3.train import train
from rlgym_sb3.training.logs.csv_logs import CsvLog
from rlgym_sb3.training.logs.wandb_log import WandbLog
from tests.training.runs import OFF_POLICY, column, latest, lines, start, write

pytestmark = pytest.mark.usefixtures("brief_duels")


def heights(state):
    return {"ball, height": state.ball.position[:, 2], "boost": state.cars.boost_amount}


def test_game_statistics_terms_and_metrics_reach_every_log(tmp_path, capsys):
    settings = f"metrics: '{__name__}:heights', env_kwargs: {{starts: kickoff}}, opponents: {{idle: 0.5}}"
    run = start(
        tmp_path, settings, "eval_freq: 64, eval_episodes: 2, eval_opponents: idle", tensorboard_log=tmp_path / "board"
    )
    output = capsys.readouterr().out
    board = EventAccumulator(str(tmp_path / "board/ppo/Soccar1v1-v1_1")).Reload()
    shown = {
        "game/touches_per_minute": "touches",
        "reward_size/face_ball": "face_ball",
        "metrics/boost": "boost",
        "eval/rating": "rating",
    }
    for key, name in shown.items():
        assert column(run, key) == pytest.approx([event.value for event in board.Scalars(key)], abs=1e-5)
        assert name in output
    assert column(run, "metrics/ball_ height")[0] == pytest.approx(93.15, abs=0.1)
    assert "\x1b" not in output


def test_runs_of_one_name_keep_their_curves_apart_in_a_shared_tensorboard_log(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        run = start(tmp_path / name, "eval_freq: 0", tensorboard_log=tmp_path / "board")
    train(resume=run, n_timesteps=192)
    boards = [EventAccumulator(str(own)).Reload() for own in sorted(tmp_path.glob("board/ppo/*"))]
    assert [[event.step for event in own.Scalars("time/fps")] for own in boards] == [[64, 128], [64, 128, 192]]


def test_an_off_policy_log_has_as_many_lines_whatever_the_rows(tmp_path):
    def count(n_envs):
        settings = (
            f"n_envs: {n_envs}, n_timesteps: {260 * n_envs}, env_kwargs: {{ends: {{timeout: 1}}}}, update_ratio: 0.01"
        )
        return len(column(start(tmp_path, settings, base=OFF_POLICY, algo="dqn"), "rollout/ep_len_mean"))

    assert count(1) == count(16) == 2


def test_evaluations_go_on_in_rl_zoos_file(tmp_path):
    run = start(tmp_path, "n_envs: 4, eval_freq: 64, eval_episodes: 2", env="TouchBall-v0")
    train(resume=run, n_timesteps=192, eval_episodes=3)
    with np.load(run / "evaluations.npz") as saved:
        assert saved["timesteps"].tolist() == [64, 128, 192]
        assert {saved[name].shape for name in ("results", "ep_lengths", "successes")} == {(3, 3)}
        assert saved["results"].mean(axis=1) == pytest.approx(column(run, "eval/mean_reward"))


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    log = CsvLog(tmp_path, 0, SetAside(tmp_path), print)
    log.write({"a": '=1+1,"x"\ny', "b": -1.5}, {"a": None, "b": None})
    log.write({"c": 2}, {"c": None})
    assert lines(tmp_path) == [{"a": '\'=1+1,"x" y', "b": "-1.5", "c": ""}, {"a": "", "b": "", "c": "2"}]


class Notifier(BaseCallback):
    def __init__(self, api_token):
        super().__init__()

    def _on_step(self):
        return True


def offline_records(folder):
    from wandb.proto.wandb_internal_pb2 import Record

    [file] = folder.glob("*.wandb")
    data, place, payload = file.read_bytes(), 7, b""
    while place + 7 <= len(data):  # LevelDB's log: blocks of 32 KiB, and a header of 7 bytes for each piece
        if (room := 32768 - place % 32768) < 7:
            place += room
            continue
        length, kind = int.from_bytes(data[place + 4 : place + 6], "little"), data[place + 6]
        payload, place = payload + data[place + 7 : place + 7 + length], place + 7 + length
        if kind in (1, 4):
            yield Record.FromString(payload)
            payload = b""


def test_weights_and_biases_gets_one_run_across_a_resume(tmp_path, own_wandb):
    callback = f"callback: {{'{__name__}:Notifier': {{api_token: hunter2}}}}"
    conf_file = write(tmp_path, "wandb: {mode: offline, notes: mine}", callback)
    flags = ["--track", "--wandb-project-name", "bots", "--wandb-group", "g", "-tags", "a", "b"]
    main(["train", "-conf", str(conf_file), "-f", str(tmp_path), *flags])
    run = train(resume=tmp_path / "ppo/Soccar1v1-v1_1", n_timesteps=256, gamma=0.5)
    steps = []
    for folder in sorted((run / "wandb").glob("offline-run-*")):
        records = list(offline_records(folder))
        assert "api_token" in str(records)
        assert "hunter2" not in str(records)
        own = next(record.run for record in records if record.HasField("run"))
        assert (own.run_id, own.project, own.run_group, own.notes) == (
            latest(run).state.tracking_id,
            "bots",
            "g",
            "mine",
        )
        assert list(own.tags) == ["a", "b"]
        history = [record.history.item for record in records if record.HasField("history")]
        logged = [
            {"/".join(item.nested_key) or item.key: json.loads(item.value_json) for item in own} for own in history
        ]
        steps += [line["global_step"] for line in logged if {"reward/goal", "game/goals_per_minute"} <= line.keys()]
    assert steps == [64, 128, 192, 256]
    assert "gamma: 0.99 -> 0.5" in logged[0]["run/event"]
    assert "0.5" in [item.value_json for record in records for item in record.config.update if item.key == "gamma"]


def test_wandbs_files_join_those_of_a_start_in_the_same_second(tmp_path, own_wandb):
    log = WandbLog(run := tmp_path / "run", "id", {}, {"mode": "offline"})
    [name] = [folder.name for folder in tmp_path.glob(".wandb/wandb/offline-run-*")]
    (run / "wandb" / name).mkdir(parents=True)
    (run / "wandb" / name / "run-id.wandb").write_text("earlier")
    log.close()
    assert (run / "wandb" / name / "run-id.wandb").read_text() == "earlier"
    assert any(record.HasField("run") for record in offline_records(run / "wandb" / f"{name}_2"))


def test_tracking_without_the_extra_gives_the_command(tmp_path, monkeypatch, refusal):
    assert "Did you mean 'project'?" in refusal("--track", "-params", "wandb.projet:a", "-f", tmp_path)
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert 'pip install "rlgym-sb3[wandb]"' in refusal("--track", "-f", tmp_path)
    assert not list(tmp_path.iterdir())
