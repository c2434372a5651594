"""The values that are tried for each setting, and the pairs that are refused."""

import sys

from rlgym_sb3.training.algorithms import ALGORITHMS
from rlgym_sb3.training.config.settings import ALTERNATIVES
from tests.training.pairwise import envs

HERE = envs.__name__
TASKS = ["task", "continuous_task", "drill"]
FACTORIES = ["factory", "continuous_factory"]
GYMNASIUM = ["Line-v0", "ContinuousLine-v0", "DictLine-v0", "ContinuousDictLine-v0"]
ENVS = TASKS + FACTORIES + GYMNASIUM
CONTINUOUS = [env for env in ENVS if env.lower().startswith("continuous")]
DICTS = [env for env in ENVS if "Dict" in env]
MASKABLE_BUFFER = "sb3_contrib.common.maskable.buffers.MaskableRolloutBuffer"
# A factory's terms and starts are named after their classes.
IN_A_FACTORY = {"{touch:": "{TouchReward:", "{kickoff:": "{KickoffMutator:"}

BASE = {
    "n_timesteps": 24,
    "n_envs": 2,
    "n_workers": 0,
    "policy_kwargs": {"net_arch": [8]},
    "eval_freq": 24,
    "eval_episodes": 1,
    "eval_opponents": ["idle"],
    "distill_steps": 16,
}
SMALLER = {"qrdqn": {"n_quantiles": 3}, "tqc": {"n_quantiles": 3}, "ppo_lstm": {"lstm_hidden_size": 4}}
ON_POLICY = {"n_steps": 4, "batch_size": 8, "n_epochs": 1}
OFF_POLICY = {"buffer_size": 512, "learning_starts": 8, "batch_size": 4, "train_freq": 4, "gradient_steps": 1}

# As they are written in a file. Each is tried with every algorithm whose schema takes it, and so is leaving it out.
VALUES = {
    "algo": list(ALGORITHMS),
    "env": ENVS,
    "afterwards": ["resume", "trained_agent", "distill"],
    "n_timesteps": ["29"],
    "policy": ["MlpPolicy", "MultiInputPolicy"],
    "policy_kwargs.net_arch": ["[]", "{pi: [4], vf: [6]}", "{pi: [4], qf: [6]}", "{shared: [8], pi: [4]}"],
    "policy_kwargs.activation_fn": ["nn.ELU"],
    "policy_kwargs.optimizer_class": ["torch.optim.AdamW"],
    "policy_kwargs.share_features_extractor": ["false", "true"],
    "policy_kwargs.layer_norm": ["true"],
    "policy_kwargs.residual": ["true"],
    "policy_kwargs.attention": ["{width: 4, heads: 1}"],
    "policy_kwargs.entities": ["{start: 0, count: 2, width: 1}"],
    "policy_kwargs.tanh_mean": ["true"],
    "gamma": ["lin_0.9"],
    "half_life": ["{0: 1, 32: 2}"],
    "device": ["cpu"],
    "num_threads": ["1"],
    "n_envs": ["1", "3"],
    "min_envs": ["2"],
    "env_kwargs": ["{tick_skip: 4}"],
    "normalize": ["true", "{norm_obs: false}"],
    "frame_stack": ["2"],
    "vec_env_wrapper": ["stable_baselines3.common.vec_env.VecCheckNan"],
    "callback": ["{stable_baselines3.common.callbacks.StopTrainingOnMaxEpisodes: {max_episodes: 1000}}"],
    "n_workers": ["1"],
    "env_timeout": ["null"],
    "metrics": [f"{HERE}:metrics"],
    "action_masks": [f"{HERE}:masks"],
    "reward_reducer": [f"{HERE}:reducer"],
    "gym_packages": [HERE],
    "env_wrapper": ["{gymnasium.wrappers.ClipReward: {max_reward: 1}}"],
    "monitor_kwargs": ["{info_keywords: [luck]}"],
    "vec_env": ["subproc"],
    "reward_weights": ["{touch: lin_2}"],
    "start_weights": ["{kickoff: {0: 1, 32: 3}}"],
    "task_parameters": ["{team_spirit: lin_0.5}"],
    "opponents": ["{striker: 0.5}", "{past: {0: 0, 16: 0.5}}"],
    "shared_info": ["{level: lin_1}"],
    "stages": [
        "[{until: {steps: 16}}, {learning_rate: 1e-4}]",
        *(f"[{{until: {{steps: 8}}}}, {{n_steps: {n}}}]" for n in (2, 3)),
    ],
    "snapshot_freq": ["8"],
    "pool_size": ["1"],
    "distill_steps": ["1"],
    "eval_freq": ["16"],
    "eval_episodes": ["2"],
    "eval_opponents": ["[idle, striker]"],
    "eval_start": ["exact"],
    "eval_clip": ["0.1"],
    "n_eval_envs": ["2"],
    "eval_env_kwargs": ["{tick_skip: 2}"],
    "save_freq": ["16"],
    "save_minutes": ["0"],
    "keep_last": ["1"],
    "milestone_freq": ["16"],
    "save_replay_buffer": ["true"],
    "log_interval": ["0", "2"],
    "stats_window_size": ["1"],
    "tensorboard_log": ["boards"],
    "track": ["true"],
    "wandb": ["{mode: disabled}"],
    "use_sde": ["true"],
    "sde_sample_freq": ["2"],
    "learning_rate": ["lin_1e-3"],
    "n_steps": ["2", "3"],
    "rollout_steps": ["13"],
    "gae_lambda": ["lin_0.9"],
    "normalize_advantage": ["true", "false"],
    "rollout_buffer_class": ["RolloutBuffer", "DictRolloutBuffer", MASKABLE_BUFFER],
    "rollout_buffer_kwargs": ["{}"],
    "batch_size": ["5"],
    "n_epochs": ["2"],
    "clip_range": ["lin_0.2"],
    "clip_range_vf": ["lin_0.2"],
    "ent_coef": ["0.01", "auto_0.1"],
    "vf_coef": ["lin_1"],
    "max_grad_norm": ["{0: 1, 32: 2}"],
    "target_kl": ["1e-6"],
    "critic_learning_rate": ["lin_1e-3"],
    "critic_max_grad_norm": ["1"],
    "n_rollouts": ["2"],
    "micro_batch_size": ["3"],
    "n_groups": ["2"],
    "precision": ["bfloat16"],
    "precondition": ["true"],
    "advantage_filter": ["0.5"],
    "teacher_coef": ["0"],
    "ema_steps": ["16"],
    "play_temperature": ["0.5"],
    "use_masking": ["true"],
    "rms_prop_eps": ["1e-4"],
    "use_rms_prop": ["false"],
    "cg_max_steps": ["2"],
    "cg_damping": ["0.5"],
    "line_search_shrinking_factor": ["0.5"],
    "line_search_max_iter": ["1"],
    "n_critic_updates": ["1"],
    "sub_sampling_factor": ["2"],
    "buffer_size": ["12"],
    "learning_starts": ["0"],
    "train_freq": ["1", "[1, episode]"],
    "gradient_steps": ["-1"],
    "update_ratio": ["0.2"],
    "replay_buffer_class": ["ReplayBuffer", "DictReplayBuffer"],
    "replay_buffer_kwargs": ["{handle_timeout_termination: false}"],
    "optimize_memory_usage": ["true"],
    "tau": ["lin_0.5"],
    "target_update_interval": ["3"],
    "exploration_fraction": ["0.5"],
    "exploration_steps": ["16"],
    "exploration_initial_eps": ["0.5"],
    "exploration_final_eps": ["0.2"],
    "prioritized_replay": ["true"],
    "prioritized_replay_alpha": ["1"],
    "prioritized_replay_beta": ["1"],
    "prioritized_replay_eps": ["0.1"],
    "noise_type": ["normal", "ornstein-uhlenbeck"],
    "noise_std": ["0.3"],
    "policy_delay": ["1"],
    "target_policy_noise": ["0.1"],
    "target_noise_clip": ["0.1"],
    "target_entropy": ["-0.5"],
    "use_sde_at_warmup": ["true"],
    "top_quantiles_to_drop_per_net": ["1"],
}

# A choice that means nothing without another.
NEEDS = {
    "optimize_memory_usage": ["replay_buffer_kwargs"],
    "use_masking": ["env: task"],
    "noise_std": ["noise_type: normal"],
    "track": ["wandb: {mode: disabled}"],
    "train_freq: [1, episode]": ["n_envs: 1"],
    "policy_kwargs.entities": ["policy_kwargs.attention"],
    "policy_kwargs.attention": ["policy_kwargs.entities"],
}

# n_steps means one thing off-policy and another on-policy, and each has its own refusals.
OFF_POLICY_ONLY = ["n_steps: 2", "stages: [{until: {steps: 8}}, {n_steps: 2}]"]
ON_POLICY_ONLY = ["n_steps: 3", "stages: [{until: {steps: 8}}, {n_steps: 3}]"]

# Each starts a process or a second training, or saves or evaluates more often.
COSTLY = [
    *("afterwards", "vec_env", "n_workers", "track", "eval_clip", "eval_freq", "eval_episodes", "eval_opponents"),
    *("save_freq", "milestone_freq", "opponents", "n_timesteps", "train_freq", "gradient_steps"),
]
# Paired only where PAIRWISE_SEED is set. Without a fork server, each process of SubprocVecEnv takes seconds to start.
SELDOM = ["afterwards: trained_agent", "afterwards: distill", *["vec_env"] * (sys.platform == "win32")]


def _envs(*names, but=()):
    return [f"env: {name}" for name in names if name not in but]


def _algos(names):
    return [f"algo: {name}" for name in names.split()]


_BUFFERS = ("Rollout", "Replay")
_OFF_POLICY = _algos("dqn qrdqn ddpg td3 sac tqc crossq")

# Each of the first is refused with each of the second, in words that have the third. A key stands for all its values.
REFUSED = [
    (_algos("ddpg td3 sac tqc crossq"), _envs(*ENVS, but=CONTINUOUS), "action"),
    (_algos("dqn qrdqn"), _envs(*CONTINUOUS, "drill"), "action"),
    (_algos("ppo_mask"), _envs(*CONTINUOUS), "action"),
    *(([ours], [theirs], ours) for ours, theirs in ALTERNATIVES.items()),
    *(([key], _envs(*TASKS, *FACTORIES), key) for key in ("env_wrapper", "monitor_kwargs")),
    *(([key], _envs(*TASKS, *GYMNASIUM), key) for key in ("action_masks", "reward_reducer", "shared_info")),
    (["task_parameters"], _envs(*FACTORIES, *GYMNASIUM), "task_parameters"),
    *(([key], _envs(*GYMNASIUM), key) for key in ("metrics", "opponents", "reward_weights", "start_weights")),
    (["opponents"], _envs("drill"), "opponents"),
    (["eval_env_kwargs"], _envs(*TASKS, *FACTORIES, but=["drill"]), "eval_env_kwargs"),
    (["policy: MlpPolicy"], _envs(*DICTS), "policy"),
    (["policy: MultiInputPolicy"], _envs(*ENVS, but=DICTS), "policy"),
    (["train_freq: [1, episode]"], _envs(*TASKS, *FACTORIES, but=["drill"]), "train_freq"),
    (["afterwards: distill"], _OFF_POLICY, "on-policy"),
    (["policy_kwargs.attention"], ["frame_stack"], "attention"),
    (["policy_kwargs.attention"], _envs(*DICTS), "attention"),
    (["precondition"], ["policy_kwargs.optimizer_class"], "precondition"),
    (["action_masks"], _envs("continuous_factory"), "Action masks"),
    (["use_sde"], _envs(*ENVS, but=CONTINUOUS), "use_sde"),
    (["policy_kwargs.tanh_mean"], _envs(*ENVS, but=CONTINUOUS), "tanh_mean"),
    (_algos("crossq"), _envs("ContinuousDictLine-v0"), "dict"),
    (["sub_sampling_factor"], _envs(*DICTS), "sub_sampling_factor"),
    (["optimize_memory_usage"], _envs(*DICTS), "optimize_memory_usage"),
    *(([f"{kind.lower()}_buffer_class: {kind}Buffer"], _envs(*DICTS), "buffer_class") for kind in _BUFFERS),
    *(
        ([f"{kind.lower()}_buffer_class: Dict{kind}Buffer"], _envs(*ENVS, but=DICTS), "buffer_class")
        for kind in _BUFFERS
    ),
    ([f"rollout_buffer_class: {MASKABLE_BUFFER}"], [*_envs(*DICTS), *_algos("ppo a2c trpo")], "buffer_class"),
    (_algos("ppo_mask"), [f"rollout_buffer_class: {kind}RolloutBuffer" for kind in ("", "Dict")], "buffer_class"),
    (["use_masking"], ["rollout_buffer_class: RolloutBuffer"], "buffer_class"),
    (OFF_POLICY_ONLY, ["optimize_memory_usage", *_envs(*DICTS)], "n_steps"),
    (["prioritized_replay"], ["optimize_memory_usage"], "prioritized_replay"),
]
