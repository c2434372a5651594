# Keyed by env id. docs/reference/settings.md describes the keys. The comment above each entry says how it was obtained.

# Study 'trpo-TouchBall-v0', 24 trials of 60 seconds: trial 13. Mean seconds to success_rate 0.8 on 3 fresh seeds:
# 17.51. The settings before it: missed on 3 of 3.
TouchBall-v0:
  n_timesteps: 590_000
  n_envs: 512
  rollout_steps: 4096
  batch_size: 512
  n_critic_updates: 7
  cg_max_steps: 5
  target_kl: 0.026
  gamma: 0.98
  learning_rate: 0.00081
  gae_lambda: 0.82
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs: {net_arch: [64, 64], activation_fn: ReLU}
  eval_freq: 250_000

# Set by judgement.
Shoot-v0: &drill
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

# Carried over from Shoot-v0, with n_timesteps set by judgement.
Save-v0: &long_drill
  <<: *drill
  n_timesteps: 3_000_000

# Carried over from Save-v0.
Aerial-v0: *long_drill

# Set by judgement, from the winner for TouchBall-v0 and short trainings in Soccar1v1-v1.
Soccar1v1-v0: &soccar
  n_timesteps: 20_000_000
  n_envs: 256
  rollout_steps: 8192
  batch_size: 512
  n_critic_updates: 2
  cg_max_steps: 5
  sub_sampling_factor: 4
  target_kl: 0.026
  gamma: 0.98
  learning_rate: 8e-4
  gae_lambda: 0.8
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
# It has no sub-sampling, which sb3-contrib cannot do with dict observations.
default:
  <<: *soccar
  n_timesteps: 100_000_000
  n_envs: 64
  sub_sampling_factor: 1

# Set by judgement. For any other Gymnasium env: mostly the defaults of SB3.
gymnasium:
  n_timesteps: 1_000_000
