# Keyed by env id. docs/reference/settings.md describes the keys. The comment above each entry says how it was obtained.

# Study 'a2c-TouchBall-v0', 24 trials of 30 seconds: none beat these settings, which it began with. Mean seconds to
# success_rate 0.8 on 3 fresh seeds: 10.15. They were set by judgement.
TouchBall-v0: &drill
  n_timesteps: 1_000_000
  n_envs: 256
  n_steps: 8
  learning_rate: lin_2e-3
  gae_lambda: 0.95
  normalize_advantage: true
  use_rms_prop: false
  ent_coef: 0.01
  gamma: 0.98
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs: {net_arch: [128, 128], activation_fn: ReLU}
  eval_freq: 250_000

# Carried over from TouchBall-v0.
Shoot-v0: *drill

# Carried over from TouchBall-v0, with n_timesteps set by judgement.
Save-v0: &long_drill
  <<: *drill
  n_timesteps: 6_000_000

# Carried over from Save-v0.
Aerial-v0: *long_drill

# Set by judgement.
Soccar1v1-v0: &soccar
  n_timesteps: 50_000_000
  n_envs: 256
  n_steps: 8
  learning_rate: lin_1e-3
  gae_lambda: 0.95
  normalize_advantage: true
  use_rms_prop: false
  ent_coef: 0.01
  gamma: 0.99
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs: {net_arch: [128, 128], activation_fn: ReLU}

# Carried over from Soccar1v1-v0.
Soccar1v1-v1: *soccar

# Carried over from Soccar1v1-v0, with n_envs set by judgement.
Soccar2v2-v0: &teams_of_2
  <<: *soccar
  n_envs: 128

# Carried over from Soccar2v2-v0.
Soccar2v2-v1: *teams_of_2

# Carried over from Soccar1v1-v0, with n_envs set by judgement.
Soccar3v3-v0: &teams_of_3
  <<: *soccar
  n_envs: 86

# Carried over from Soccar3v3-v0.
Soccar3v3-v1: *teams_of_3

# Carried over from Soccar1v1-v0, with n_timesteps and n_envs set by judgement. For your own tasks and RLGym envs.
default:
  <<: *soccar
  n_timesteps: 100_000_000
  n_envs: 64

# Set by judgement. Most of its values are those of rl-zoo's atari entry.
atari:
  env_wrapper: stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  n_timesteps: 10_000_000
  eval_freq: 250_000
  n_envs: 16
  ent_coef: 0.01
  vf_coef: 0.25

# Set by judgement. For any other Gymnasium env: mostly the defaults of SB3.
gymnasium:
  n_timesteps: 1_000_000
  n_envs: 8
