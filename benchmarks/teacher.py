"""Gives a larger network equal time to learn from the zoo's 1v1 bot in each way, and then plays it against that bot."""

import argparse
import tempfile

from benchmarks.trainings import score_of, train_for, trained_agent
from rlgym_sb3.evaluate import evaluate

TEACHER, WEAKER_BOT = "ppo/Soccar1v1-v1", "ppo/Soccar1v1-v0"
DUELS = 1000
STUDENT = ["policy_kwargs.net_arch:{shared: [512, 512], pi: [256], vf: [256]}", "ema_steps:0"]
# The shipped schedules would begin again from chasing the ball, which the teacher has left behind.
LATE_RECIPE = [
    *("stages:[]", "rollout_steps:32768", "batch_size:2048", "n_epochs:1", "advantage_filter:0.6"),
    *("gamma:0.995", "gae_lambda:0.92", "ent_coef:0.004"),
    "reward_weights:{speed_to_ball: 0, face_ball: 0, touch: 0, goal_directed_touch: 0.5, ball_to_goal: 0.02,"
    " boost_pickup: 0.7, boost_kept: 0.018, kickoff: 1.5}",
]
TAUGHT = ["--distill", TEACHER, "-params", *STUDENT, *LATE_RECIPE]
FADING = "teacher_coef:{0: 1, 1e7: 0}"
WAYS = {
    "scratch": ["-params", *STUDENT],
    "distillation": [*TAUGHT, "learning_rate:1e-4"],
    "loss": [*TAUGHT, "learning_rate:1e-3", "distill_steps:0", FADING],
    "both": [*TAUGHT, "learning_rate:1e-3", FADING],
}


def measure(way: str, seconds: float, seed: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        student = trained_agent(train_for(seconds, ["--seed", str(seed), "--eval-freq", "0", *WAYS[way]], folder))
        reports = [evaluate(student, opponent, duels=DUELS, seed=seed) for opponent in (TEACHER, WEAKER_BOT)]
    return f"| {way} | {student.steps:,} | {' | '.join(map(score_of, reports))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--seconds", type=float, default=240)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(f"| way | steps of PPO | against {TEACHER} | against {WEAKER_BOT} |\n" + "| --- " * 4 + "|")
    for way in arguments.ways:
        print(measure(way, arguments.seconds, arguments.seed), flush=True)


if __name__ == "__main__":
    main()
