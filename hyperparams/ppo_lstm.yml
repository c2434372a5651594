# Keyed by env id. docs/configuration.md describes the keys. Every entry is set by judgement, and not by a study.

TouchBall-v0: &drill
  n_timesteps: 500_000
  n_envs: 128
  rollout_steps: 4096
  batch_size: 1024
  n_epochs: 3
  learning_rate: lin_1e-3
  ent_coef: 0.01
  gamma: 0.98
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs: {net_arch: [128, 128], activation_fn: ReLU, lstm_hidden_size: 128, enable_critic_lstm: false}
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
  n_epochs: 2
  learning_rate: lin_1e-3
  ent_coef: 0.01
  gamma: 0.99
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs: {net_arch: [128, 128], activation_fn: ReLU, lstm_hidden_size: 128, enable_critic_lstm: false}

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
  n_envs: 8
