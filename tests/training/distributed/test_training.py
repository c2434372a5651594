"""Two real ranks, which run one command after another."""

import json
from itertools import pairwise
from typing import NamedTuple

import pytest
import stable_baselines3
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.monitor import load_results

from tests.training import runs
from tests.training.distributed import jobs, spy
from tests.training.distributed.jobs import pytestmark  # noqa: F401

USERS = "tests.training.distributed.users_code"
TASK = f"""
base: Soccar1v1-v1
rewards: {{goal: 10, touch: 0.1, "{USERS}:near_ball": 0.1}}
ends: [{{timeout: 0.5}}]
"""
STAGES = (
    "stages: [{until: {metric: metrics/rank, above: 0.4}}, {until: {steps: 256}, reward_weights: {touch: 3}}, "
    "{opponents: {past: 1}, batch_size: 64}]"
)
WHOLE = (
    f"n_timesteps: 768, metrics: '{USERS}:rank_number', snapshot_freq: 128, pool_size: 2, {STAGES}, "
    "eval_freq: 512, eval_episodes: 1, eval_opponents: idle"
)
FIXED_BOOST = "{boost_consumption: 0, boost_pads: false}"
MASTER = "logs/whole/ppo/task_1"


class Command(NamedTuple):
    settings: str = ""
    flags: tuple[str, ...] = ()
    fault: str = ""


COMMANDS = {
    "whole": Command(WHOLE, ("--env", "task.yml")),
    "other_algorithm": Command(flags=("--algo", "a2c", "-conf", "a2c.yml")),
    "small_batch": Command("batch_size: 3"),
    "one_gpu": Command(flags=("--device", "cuda:0")),
    "typo": Command("n_epoch: 1"),
    "no_run": Command(flags=("--resume", "nowhere")),
    "uneven": Command("n_envs: 1", ("--env", f"{USERS}:build_uneven")),
    "masked": Command("n_timesteps: 256", ("--algo", "ppo_mask")),
    "boost": Command(f"n_timesteps: 256, env_kwargs: {{starts: '{USERS}:boost_by_rank', mutators: {FIXED_BOOST}}}"),
    "factory": Command("n_timesteps: 128, n_envs: 5", ("--env", f"{USERS}:build_mixed")),
    "gymnasium": Command("n_timesteps: 256, use_sde: true", ("--env", "Pendulum-v1")),
    "early_stop": Command("n_timesteps: 256, n_epochs: 50, learning_rate: 0.01, target_kl: 0.02"),
    "preconditioned": Command("n_timesteps: 384, precondition: true, advantage_filter: 0.5, ema_steps: 1000"),
    "attention": Command(
        "n_timesteps: 256, precondition: true, normalize: true, policy_kwargs: {net_arch: {shared: [8], pi: [8], "
        "vf: [8]}, residual: true, attention: {width: 8}, entities: {start: 4, count: 3, width: 5}}"
    ),
    "resized": Command("n_timesteps: 384, stages: [{until: {steps: 128}}, {rollout_steps: 256, batch_size: 64}]"),
    "callback": Command("n_timesteps: 256, callback: 'tests.training.distributed.test_training:OtherUpdates'"),
    "inherited": Command("n_timesteps: 256", ("-i", MASTER, "--warm-up-critic", "128")),
    "distilled": Command("n_timesteps: 128, distill_steps: 64, teacher_coef: 1", ("--distill", MASTER)),
    "stop_0": Command("n_timesteps: endless", fault="0 SIGTERM 160"),
    "stop_1": Command("n_timesteps: endless", fault="1 SIGINT 160"),
    "bug": Command(fault="1 raise 160"),
    "printed": Command(flags=("--print-config",)),
}


class OtherUpdates(BaseCallback):
    def _on_step(self):
        self.model.n_epochs, self.model.n_rollouts = 3, 2
        self.model.policy.action_net.requires_grad_(self.num_timesteps > 128)
        return True


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, commands = tmp_path_factory.mktemp("job"), {}
    (folder / "task.yml").write_text(TASK)
    (folder / "a2c.yml").write_text("default: {n_timesteps: 64, n_envs: 2}")
    for name, command in COMMANDS.items():
        runs.write(folder, command.settings, base=jobs.BASE).rename(folder / f"{name}.yml")
        commands[name] = (["-conf", f"{name}.yml", "-f", f"logs/{name}", *command.flags], command.fault)
    (folder / "commands.json").write_text(json.dumps(commands))
    with jobs.torchrun(
        folder, *jobs.one_machine(), "-m", "tests.training.distributed.commands", "commands.json"
    ) as job:
        status, output = jobs.ended(job)
    assert status == 0, output
    return folder


def outcome(folder, name, status=0):
    """What each rank printed."""
    results = [json.loads((folder / f"results.{rank}").read_text())[name] for rank in (0, 1)]
    assert [own for own, _ in results] == [status, status], results
    return [output for _, output in results]


def run_of(folder, name):
    [run] = (folder / "logs" / name).glob("*/*")
    return run


def check_ranks_learn_the_same_from_different_matches(folder):
    said, unsaid = outcome(folder, "whole")
    assert "2 ranks, each with 2 matches, 4 rows" in said
    assert unsaid == ""
    updates = jobs.updates(folder / "whole")
    assert [own["steps"] for own in updates] == list(range(128, 769, 128))
    assert all(one["after"] == later["before"] != later["after"] for one, later in pairwise(updates))
    assert len({own["statistics"] for own in updates}) == len(updates)
    model = stable_baselines3.PPO.load(run_of(folder, "whole") / "task.zip", device="cpu")
    assert spy.weights_of(model.policy) == updates[-1]["after"]
    statistics = runs.latest(run_of(folder, "whole")).statistics()
    assert spy.digest(own for _, own in sorted(statistics.items())) == updates[-1]["statistics"]
    assert statistics["count.returns"] == pytest.approx(768, abs=0.01)
    # A reset counts too: one of eight rows, and after the rebuild one of four.
    assert statistics["count.observations."] == pytest.approx(768 + 8 + 4, abs=0.01)


def check_stages_and_past_opponents_reach_every_rank(folder):
    updates = jobs.updates(folder / "whole")
    assert [own["reward_weights"]["touch"] for own in updates] == pytest.approx([0.1, 3, 3, 3, 3, 3])
    assert [own["sizes"] for own in updates] == [[4, 16, 16]] * 2 + [[2, 32, 32]] * 4
    assert [len(own["pool"]) for own in updates] == [0, 0, 1, 2, 2, 2]
    assert all(own["pool"][-1] == own["before"] for own in updates[2:])


def check_a_change_of_sizes_resets_no_env(folder):
    outcome(folder, "resized")
    assert [update["sizes"] for update in jobs.updates(folder / "resized")] == [[4, 16, 16], [4, 32, 32]]
    # Only the first reset counts, of eight rows.
    assert runs.latest(run_of(folder, "resized")).statistics()["count.observations."] == pytest.approx(392, abs=0.01)


def check_logs_cover_every_rank(folder):
    run, updates = run_of(folder, "whole"), jobs.updates(folder / "whole")
    assert runs.column(run, "metrics/rank") == [0.5] * 6
    episodes = load_results(str(run))
    assert len(episodes) == sum(own["episodes"] for own in updates) > 0
    assert runs.column(run, "rollout/ep_rew_mean")[1] == pytest.approx(
        episodes.r[episodes.steps <= 256].mean(), abs=1e-5
    )
    assert len(runs.column(run, "eval/rating")) == 2


def check_the_figures_of_play_are_those_of_all_ranks(folder):
    outcome(folder, "boost")
    assert runs.column(run_of(folder, "boost"), "game/boost_held") == [40, 40]


def check_other_algorithms_envs_and_beginnings(folder):
    for name in ("masked", "factory", "gymnasium", "preconditioned", "attention", "inherited", "distilled"):
        outcome(folder, name)
        jobs.updates(folder / name)
    means = runs.latest(run_of(folder, "attention")).statistics()["mean.observations."]
    assert means[:4].all()
    assert not means[4:19].any()
    inherited = jobs.updates(folder / "inherited")
    assert inherited[0]["before"] == jobs.updates(folder / "whole")[-1]["after"]
    assert [own["has_actor_moved"] for own in inherited] == [False, True]


def check_what_shortens_or_lengthens_an_update(folder):
    outcome(folder, "early_stop")
    assert jobs.updates(folder / "early_stop")[0]["epochs"] < 50
    assert "runs in rank 0 alone" in outcome(folder, "callback")[0]
    updates = jobs.updates(folder / "callback")
    assert [(own["epochs"], own["has_actor_moved"]) for own in updates] == [(3, False), (3, True)]


def check_a_signal_to_either_rank_stops_both(folder):
    for name in ("stop_0", "stop_1"):
        outcome(folder, name)
        saved, last = runs.latest(run_of(folder, name)), jobs.updates(folder / name)[-1]
        assert saved.state.steps == {"stop_0": 168, "stop_1": 256}[name]
        assert spy.digest(own for _, own in sorted(saved.statistics().items())) == last["statistics"]


def check_a_bug_in_another_rank_is_shown_and_the_run_saved(folder):
    status, said = json.loads((folder / "results.0").read_text())["bug"]
    assert status == 1
    assert "error: rank 1: ZeroDivisionError: a bug of the user's" in said
    assert runs.latest(run_of(folder, "bug")).state.steps == 256


def check_refusals(folder):
    causes = {
        "other_algorithm": "only ppo and ppo_mask train over several ranks",
        "small_batch": "must be at least 4, not 3",
        "one_gpu": "each rank takes the GPU of its LOCAL_RANK",
        "typo": "n_epoch",
        "no_run": "nowhere does not exist",
        "uneven": "rank 0 has 2 and rank 1 4",
    }
    for name, cause in causes.items():
        assert all(cause in said for said in outcome(folder, name, status=2))
        assert not (folder / "logs" / name).exists()


def check_only_rank_0_prints_the_settings(folder):
    said, unsaid = outcome(folder, "printed")
    assert "rollout_steps: 128" in said
    assert unsaid == ""


def test_two_ranks(folder, subtests):
    """One test, since under xdist each process that had one of several would run the job again."""
    for name, check in list(globals().items()):
        if name.startswith("check_"):
            with subtests.test(name):
                check(folder)
