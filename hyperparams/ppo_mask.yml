# Keyed by env id. docs/reference/settings.md describes the keys. The comment above each entry says how it was obtained.

# Study 'ppo_mask-TouchBall-v0', 24 trials of 20 seconds: trial 15. Mean seconds to success_rate 0.8 on 3 fresh seeds:
# 3.279. The settings before it: missed on 3 of 3.
TouchBall-v0:
  n_timesteps: 360_000
  n_envs: 512
  rollout_steps: 2048
  batch_size: 256
  n_epochs: 4
  learning_rate: lin_0.0046
  ent_coef: 0.0021
  gamma: 0.97
  gae_lambda: 0.82
  clip_range: 0.4
  advantage_filter: 0.6
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs: {net_arch: [256, 256], activation_fn: ReLU}
  eval_freq: 250_000

# Set by judgement.
Shoot-v0: &drill
  n_timesteps: 1_000_000
  n_envs: 512
  rollout_steps: 16_384
  batch_size: 1024
  n_epochs: 3
  learning_rate: lin_1e-3
  ent_coef: 0.01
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

# Study 'ppo_mask-default', 13 trials of 120 seconds, in each of Soccar2v2-v1, tutorial, gigalearn_bot: trial 12, which is
# ppo's default. Mean early_skill on 3 fresh seeds: 0.6172. The settings before it: 0.5708.
# A trial has about 4 million steps. What follows those is set by judgement, after ppo's default.
# For the Quickstart tasks and for your own tasks and RLGym envs.
default:
  n_timesteps: 100_000_000
  min_envs: 128
  rollout_steps: 16_384
  batch_size: 1024
  n_epochs: 1
  precondition: true
  advantage_filter: 0.2
  play_temperature: 0.5
  learning_rate: {4e6: 3.8e-3, 2e7: 1.3e-3, 1e8: 1e-4}
  gamma: {4e6: 0.97, 2e7: 0.99}
  gae_lambda: {4e6: 0.71, 5e7: 0.88, 3e8: 0.92}
  ent_coef: 0.0068
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs: {net_arch: [256, 128, 128], activation_fn: ReLU}
  stages:
    - {name: begin, until: {steps: 5e6}}
    - {name: refine, rollout_steps: 65_536, batch_size: 4096}

# Study 'ppo_mask-default', 13 trials of 120 seconds: trial 2, which ties with default and is the better in this env.
# Its early_skill here on 3 fresh seeds: 0.774. The settings before it: 0.708. What follows a trial's steps is set by judgement.
Soccar2v2-v1: &teams_of_2
  n_timesteps: 100_000_000
  min_envs: 128
  rollout_steps: 32_768
  batch_size: 1024
  n_epochs: 1
  precondition: true
  advantage_filter: 0.5
  play_temperature: 0.5
  learning_rate: {4e6: 2.7e-3, 2e7: 1.3e-3, 1e8: 1e-4}
  gamma: 0.99
  gae_lambda: {4e6: 0.64, 5e7: 0.88, 3e8: 0.92}
  ent_coef: {4e6: 0.0024, 2e7: 0.0068}
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs: {net_arch: [256, 128, 128], activation_fn: ReLU}
  stages:
    - {name: begin, until: {steps: 5e6}}
    - {name: refine, rollout_steps: 65_536, batch_size: 4096}

# Carried over from Soccar2v2-v1.
Soccar2v2-v0: *teams_of_2

# Carried over from Soccar2v2-v1, with min_envs set by judgement.
Soccar1v1-v0: &soccar
  <<: *teams_of_2
  min_envs: 256

# Carried over from Soccar1v1-v0.
Soccar1v1-v1: *soccar

# Carried over from Soccar2v2-v1, with min_envs set by judgement.
Soccar3v3-v0: &teams_of_3
  <<: *teams_of_2
  min_envs: 86

# Carried over from Soccar3v3-v0.
Soccar3v3-v1: *teams_of_3

# Set by judgement, after GigaLearn's example, for examples/gigalearn_bot.yml. Its entropy scale of 0.035 is divided by ln 90.
# GigaLearn has one minibatch a rollout, a learning rate of 1.5e-4, a gae_lambda of 0.95 and raw advantages. With those,
# the first millions of steps show no progress.
gigalearn_bot:
  n_timesteps: 100_000_000
  min_envs: 256
  rollout_steps: 50_176
  batch_size: 1792
  n_epochs: 1
  learning_rate: lin_5e-4
  gae_lambda: 0.9
  ent_coef: 0.0078
  vf_coef: 1
  gamma: 0.99
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs:
    net_arch: {shared: [256, 256], pi: [256, 256, 256], vf: [256, 256, 256]}
    layer_norm: true
    activation_fn: ReLU
    ortho_init: false
    optimizer_kwargs: {eps: 1e-8}

# Set by judgement. For any other Gymnasium env: mostly the defaults of SB3.
gymnasium:
  n_timesteps: 1_000_000
