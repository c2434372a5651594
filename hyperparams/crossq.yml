# Keyed by env id. docs/reference/settings.md describes the keys. The comment above each entry says how it was obtained.

# Study 'crossq-TouchBall-v0', 24 trials of 60 seconds: trial 17. Mean seconds to success_rate 0.8 on 3 fresh seeds:
# 21.86. The settings before it: missed on 3 of 3.
TouchBall-v0:
  env_kwargs: {action: continuous}
  n_timesteps: 450_000
  n_envs: 64
  buffer_size: 300_000
  learning_starts: 50_000
  update_ratio: 0.006
  gamma: 0.97
  train_freq: 1
  batch_size: 256
  n_steps: 3
  learning_rate: 0.0048
  ent_coef: auto_0.005
  policy_delay: 1
  policy_kwargs: {net_arch: [128, 128], renorm_warmup_steps: 1000}
  eval_freq: 100_000

# Set by judgement.
Shoot-v0: &drill
  env_kwargs: {action: continuous}
  n_timesteps: 250_000
  n_envs: 64
  buffer_size: 300_000
  learning_starts: 10_000
  update_ratio: 0.03125
  gamma: 0.97
  train_freq: 1
  batch_size: 256
  n_steps: 3
  learning_rate: 1e-3
  ent_coef: auto_0.02
  policy_delay: 1
  # SB3's 100,000 updates of plain batch normalisation are more than a drill's whole run.
  policy_kwargs: {net_arch: [128, 128], renorm_warmup_steps: 1000}
  eval_freq: 100_000

# Carried over from Shoot-v0, with n_timesteps set by judgement.
Save-v0: &long_drill
  <<: *drill
  n_timesteps: 2_000_000

# Carried over from Save-v0.
Aerial-v0: *long_drill

# Set by judgement, from the winner for TouchBall-v0 and short trainings in Soccar1v1-v1.
Soccar1v1-v0: &soccar
  env_kwargs: {action: continuous}
  n_timesteps: 20_000_000
  n_envs: 64
  buffer_size: 1_000_000
  learning_starts: 10_000
  update_ratio: 0.006
  gamma: 0.98
  train_freq: 1
  batch_size: 256
  n_steps: 5
  learning_rate: 2e-3
  ent_coef: auto_0.005
  policy_delay: 1
  policy_kwargs: {net_arch: [128, 128], renorm_warmup_steps: 1000}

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

# Set by judgement. For any other Gymnasium env: mostly the defaults of SB3.
gymnasium:
  n_timesteps: 1_000_000
  learning_starts: 10_000
