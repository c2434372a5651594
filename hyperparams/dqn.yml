# Keyed by env id. docs/reference/settings.md describes the keys. The comment above each entry says how it was obtained.

# Study 'dqn-TouchBall-v0', 24 trials of 60 seconds: trial 13. Mean seconds to success_rate 0.8 on 3 fresh seeds: 6.919.
# The settings before it: 9.898.
TouchBall-v0:
  n_timesteps: 1_600_000
  exploration_steps: 20_000
  n_envs: 64
  buffer_size: 300_000
  learning_starts: 50_000
  update_ratio: 0.0062
  gamma: 0.98
  train_freq: 1
  batch_size: 256
  n_steps: 5
  learning_rate: 0.0028
  target_update_interval: 3200
  exploration_final_eps: 0.0051
  policy_kwargs: {net_arch: [64, 64], activation_fn: ReLU}
  eval_freq: 100_000

# Set by judgement.
Shoot-v0: &drill
  n_timesteps: 500_000
  exploration_steps: 150_000
  n_envs: 64
  buffer_size: 300_000
  learning_starts: 10_000
  update_ratio: 0.03125
  gamma: 0.97
  train_freq: 1
  batch_size: 512
  n_steps: 3
  learning_rate: 1e-3
  target_update_interval: 5_000
  exploration_final_eps: 0.05
  policy_kwargs: {net_arch: [128, 128], activation_fn: ReLU}
  eval_freq: 100_000

# Carried over from Shoot-v0, with n_timesteps set by judgement.
Save-v0: &long_drill
  <<: *drill
  n_timesteps: 2_000_000

# Carried over from Save-v0.
Aerial-v0: *long_drill

# Set by judgement, from the winner for TouchBall-v0 and short trainings in Soccar1v1-v1.
Soccar1v1-v0: &soccar
  n_timesteps: 20_000_000
  exploration_steps: 100_000
  n_envs: 64
  buffer_size: 1_000_000
  learning_starts: 50_000
  update_ratio: 0.0062
  gamma: 0.98
  train_freq: 1
  batch_size: 256
  n_steps: 5
  learning_rate: 1e-3
  target_update_interval: 3200
  exploration_final_eps: 0.02
  policy_kwargs: {net_arch: [128, 128], activation_fn: ReLU}

# Carried over from Soccar1v1-v0.
Soccar1v1-v1: *soccar

# Carried over from Soccar1v1-v0, with n_envs set by judgement.
Soccar2v2-v0: &teams_of_2
  <<: *soccar
  n_envs: 32

# Carried over from Soccar2v2-v0.
Soccar2v2-v1: *teams_of_2

# Carried over from Soccar1v1-v0, with n_envs set by judgement.
Soccar3v3-v0: &teams_of_3
  <<: *soccar
  n_envs: 22

# Carried over from Soccar3v3-v0.
Soccar3v3-v1: *teams_of_3

# Carried over from Soccar1v1-v0, with n_timesteps set by judgement. For your own tasks and RLGym envs.
default:
  <<: *soccar
  n_timesteps: 100_000_000

# Set by judgement.
CartPole-v1:
  n_timesteps: 100_000
  learning_rate: 1e-3
  batch_size: 128
  train_freq: 4
  learning_starts: 1000
  target_update_interval: 500
  exploration_fraction: 0.1
  n_steps: 3
  buffer_size: 100_000
  eval_freq: 10_000

# Set by judgement. Most of its values are those of rl-zoo's atari entry.
atari:
  env_wrapper: stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  n_timesteps: 10_000_000
  eval_freq: 250_000
  buffer_size: 100_000
  learning_starts: 50_000
  target_update_interval: 1000
  exploration_fraction: 0.1
  exploration_final_eps: 0.01

# Set by judgement. For any other Gymnasium env: mostly the defaults of SB3.
gymnasium:
  n_timesteps: 1_000_000
