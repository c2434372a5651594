# Keyed by env id. docs/configuration.md describes the keys. The comment above each entry says how it was obtained.

# Set by judgement.
Soccar1v1-v0: &soccar
  n_timesteps: 20_000_000
  n_envs: 256
  rollout_steps: 32_768
  batch_size: 2048
  n_epochs: 2
  learning_rate: lin_1e-3
  gamma: 0.99
  ent_coef: 0.01
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs: {net_arch: [128, 128], activation_fn: ReLU}

# Carried over from Soccar1v1-v0, with n_envs set by judgement.
Soccar2v2-v0:
  <<: *soccar
  n_envs: 128

# Carried over from Soccar1v1-v0, with n_envs set by judgement.
Soccar3v3-v0:
  <<: *soccar
  n_envs: 86

# Carried over from Soccar1v1-v0, with the changes below set by judgement.
TouchBall-v0: &drill
  <<: *soccar
  n_timesteps: 1_000_000
  n_envs: 512
  rollout_steps: 16_384
  batch_size: 1024
  n_epochs: 3
  gamma: 0.98
  eval_freq: 250_000

# Carried over from TouchBall-v0.
Shoot-v0: *drill

# Carried over from TouchBall-v0, with n_timesteps set by judgement.
Save-v0:
  <<: *drill
  n_timesteps: 3_000_000

# Carried over from TouchBall-v0, with n_timesteps set by judgement.
Aerial-v0:
  <<: *drill
  n_timesteps: 3_000_000

# Set by judgement. For the Quickstart tasks and for your own tasks and RLGym envs.
default:
  n_timesteps: 100_000_000
  n_envs: 64
  rollout_steps: 32_768
  batch_size: 4096
  n_epochs: 2
  learning_rate: 3e-4
  gamma: 0.99
  ent_coef: 0.01
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs: {net_arch: [256, 256, 256], activation_fn: ReLU}

# Set by judgement.
CartPole-v1:
  n_timesteps: 100_000
  n_envs: 8
  n_steps: 128
  batch_size: 128
  learning_rate: lin_1e-3

# Set by judgement. Most of its values are those of rl-zoo's atari entry.
atari:
  env_wrapper: stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  n_timesteps: 10_000_000
  eval_freq: 250_000
  n_envs: 8
  n_steps: 128
  batch_size: 256
  n_epochs: 4
  learning_rate: lin_2.5e-4
  clip_range: 0.1
  ent_coef: 0.01

# Set by judgement. For any other Gymnasium env: mostly the defaults of SB3.
gymnasium:
  n_timesteps: 1_000_000
