# Keyed by env id. docs/training.md describes the keys.

# A rollout is n_envs matches x cars x n_steps = 32,768 steps.
Soccar1v1-v0: &soccar
  n_timesteps: 20_000_000
  n_envs: 256
  n_steps: 64
  batch_size: 2048
  n_epochs: 2
  learning_rate: lin_1e-3
  gamma: 0.99
  ent_coef: 0.01
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs: {net_arch: [128, 128], activation_fn: ReLU}

Soccar2v2-v0:
  <<: *soccar
  n_envs: 128

Soccar3v3-v0:
  <<: *soccar
  n_envs: 64
  n_steps: 96

# One car, so a rollout is 16,384 steps.
TouchBall-v0: &drill
  <<: *soccar
  n_timesteps: 1_000_000
  n_envs: 512
  n_steps: 32
  batch_size: 1024
  n_epochs: 3
  gamma: 0.98

Shoot-v0: *drill

Save-v0:
  <<: *drill
  n_timesteps: 3_000_000

Aerial-v0:
  <<: *drill
  n_timesteps: 3_000_000

# For the Quickstart tasks and for your own envs. Not tuned.
default:
  n_timesteps: 100_000_000
  n_envs: 64
  n_steps: 256
  batch_size: 4096
  n_epochs: 2
  learning_rate: 3e-4
  gamma: 0.99
  ent_coef: 0.01
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs: {net_arch: [256, 256, 256], activation_fn: ReLU}
