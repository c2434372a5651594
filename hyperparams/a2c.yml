# Keyed by env id. docs/configuration.md describes the keys. Every entry is set by judgement, and not by a study.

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

Shoot-v0: *drill

Save-v0: &long_drill
  <<: *drill
  n_timesteps: 6_000_000

Aerial-v0: *long_drill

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

Soccar2v2-v0:
  <<: *soccar
  n_envs: 128

Soccar3v3-v0:
  <<: *soccar
  n_envs: 86

# For your own tasks and RLGym envs.
default:
  <<: *soccar
  n_timesteps: 100_000_000
  n_envs: 64

atari:
  env_wrapper: stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  n_timesteps: 10_000_000
  eval_freq: 250_000
  n_envs: 16
  ent_coef: 0.01
  vf_coef: 0.25

# For any other Gymnasium env: mostly the defaults of SB3.
gymnasium:
  n_timesteps: 1_000_000
  n_envs: 8
