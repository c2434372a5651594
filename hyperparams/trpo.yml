# Keyed by env id. docs/configuration.md describes the keys. Every entry is set by judgement, and not by a study.

TouchBall-v0: &drill
  n_timesteps: 1_000_000
  n_envs: 512
  rollout_steps: 16_384
  batch_size: 1024
  n_critic_updates: 3
  cg_max_steps: 10
  target_kl: 0.03
  gamma: 0.98
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs: {net_arch: [128, 128], activation_fn: ReLU}
  eval_freq: 250_000

Shoot-v0: *drill

Save-v0: &long_drill
  <<: *drill
  n_timesteps: 3_000_000

Aerial-v0: *long_drill

Soccar1v1-v0: &soccar
  n_timesteps: 20_000_000
  n_envs: 256
  rollout_steps: 32_768
  batch_size: 2048
  n_critic_updates: 3
  cg_max_steps: 10
  target_kl: 0.02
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

# For any other Gymnasium env: mostly the defaults of SB3.
gymnasium:
  n_timesteps: 1_000_000
