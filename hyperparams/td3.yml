# Keyed by env id. docs/reference/settings.md describes the keys. The comment above each entry says how it was obtained.

# Study 'td3-TouchBall-v0', 24 trials of 60 seconds: trial 16. Mean seconds to success_rate 0.8 on 3 fresh seeds: 11.45.
# The settings before it: 25.41.
TouchBall-v0:
  env_kwargs: {action: continuous}
  n_timesteps: 370_000
  n_envs: 64
  buffer_size: 300_000
  learning_starts: 2000
  update_ratio: 0.04
  gamma: 0.99
  train_freq: 1
  batch_size: 128
  n_steps: 3
  learning_rate: 0.002
  tau: 0.033
  noise_type: normal
  noise_std: 0.3
  policy_delay: 2
  policy_kwargs: {net_arch: [64, 64], activation_fn: ReLU}
  eval_freq: 100_000

# Set by judgement.
Shoot-v0: &drill
  env_kwargs: {action: continuous}
  n_timesteps: 300_000
  n_envs: 64
  buffer_size: 300_000
  learning_starts: 10_000
  update_ratio: 0.03125
  gamma: 0.97
  train_freq: 1
  batch_size: 512
  n_steps: 3
  learning_rate: 5e-4
  tau: 0.01
  noise_type: normal
  noise_std: 0.3
  policy_kwargs: {net_arch: [128, 128], activation_fn: ReLU}
  eval_freq: 100_000

# Carried over from Shoot-v0, with n_timesteps set by judgement.
Save-v0: &long_drill
  <<: *drill
  n_timesteps: 2_000_000

# Carried over from Save-v0.
Aerial-v0: *long_drill

# Set by judgement.
Soccar1v1-v0: &soccar
  env_kwargs: {action: continuous}
  n_timesteps: 20_000_000
  n_envs: 64
  buffer_size: 1_000_000
  learning_starts: 50_000
  update_ratio: 0.015625
  gamma: 0.99
  train_freq: 1
  batch_size: 512
  n_steps: 3
  learning_rate: 5e-4
  tau: 0.01
  noise_type: normal
  noise_std: 0.3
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

# Carried over from Soccar1v1-v0.
Quickstart1v1-v0: *soccar

# Carried over from Soccar1v1-v0.
Quickstart2v2-v0: *soccar

# Carried over from Soccar1v1-v0, with n_timesteps and env_kwargs set by judgement.
# For your own tasks and RLGym envs, whose actions must be continuous.
default:
  <<: *soccar
  n_timesteps: 100_000_000
  env_kwargs: {}

# Set by judgement.
Pendulum-v1:
  n_timesteps: 20_000
  learning_rate: 1e-3
  gamma: 0.98
  policy_kwargs: {net_arch: [64, 64]}
  eval_freq: 5_000
  noise_type: normal

# Set by judgement. For any other Gymnasium env: mostly the defaults of SB3.
gymnasium:
  n_timesteps: 1_000_000
  learning_starts: 10_000
  noise_type: normal
