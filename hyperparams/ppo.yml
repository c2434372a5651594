# Keyed by env id. docs/reference/settings.md describes the keys. The comment above each entry says how it was obtained.

# Set by judgement, from the experiments in docs/performance.md.
Soccar1v1-v1: &flagship
  n_timesteps: 1_000_000_000
  min_envs: 256
  rollout_steps: 16_384
  batch_size: 1024
  n_epochs: 2
  use_masking: true
  precondition: true
  ema_steps: 4_000_000
  play_temperature: 0.3
  learning_rate: {1e6: 3e-3, 4e6: 1.6e-3, 2e7: 1.2e-3, 1e8: 9e-4, 1.7e8: 8.7e-4, 1.75e8: 1e-3, 3.5e8: 8e-4, 7e8: 6e-4, 1e9: 1e-4}
  gamma: {3e7: 0.99, 1.5e8: 0.995}
  gae_lambda: {1e6: 0.73, 4e6: 0.8, 5e7: 0.88, 3e8: 0.92}
  ent_coef: {1e6: 0.006, 2e6: 0.012, 1e8: 0.009, 3.5e8: 0.008, 1e9: 0.004}
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs:
    net_arch: {shared: [384, 256], pi: [128], vf: [128]}
    layer_norm: true
    activation_fn: ReLU
  # A bot that is paid to chase the ball never learns to leave it and defend, and burns all of its boost.
  reward_weights:
    speed_to_ball: {5e5: 0.1, 3e6: 0.01, 1e7: 0}
    face_ball: {5e5: 0.01, 3e6: 0}
    touch: {5e5: 0.05, 3e6: 0}
    goal_directed_touch: {7e6: 2, 3e7: 1, 2e8: 0.5}
    ball_to_goal: {7e6: 0.2, 3e7: 0.05, 2e8: 0.02}
    boost_pickup: {7e6: 0.5, 3e7: 1, 2e8: 0.7}
    boost_kept: {7e6: 0.015, 3e7: 0.03, 2e8: 0.018}
    # Without this, both cars learn to leave a kickoff to the other, which any other bot punishes.
    kickoff: {3.46e8: 0, 3.47e8: 1.5}
  start_weights:
    dribble: {3.68e8: 0.08, 3.69e8: 0}
    catch: {3.68e8: 0, 3.69e8: 0.45, 3.97e8: 0.45, 3.98e8: 0.25}
  stages:
    - &chase {name: chase, until: {steps: 1e6}}
    - &play {name: play, until: {steps: 5e6}, n_epochs: 1, advantage_filter: 0.6}
    - &improve {name: improve, until: {steps: 3e7}, rollout_steps: 32_768, batch_size: 2048}
    - &refine {name: refine, until: {steps: 1.75e8}, rollout_steps: 65_536, batch_size: 4096}
    - &master {name: master, min_envs: 1024, rollout_steps: 131_072, batch_size: 8192}
  milestone_freq: 10_000_000

# Carried over from Soccar1v1-v1, with min_envs and team_spirit set by judgement.
# The zoo's agent starts from the 1v1 bot, with the flags on its card and on that of its snapshot.
Soccar2v2-v1:
  <<: *flagship
  min_envs: 128
  start_weights: {}
  task_parameters: {team_spirit: {1e7: 0, 2e8: 0.7}}
  stages: [*chase, *play, *improve, *refine, {<<: *master, min_envs: 512}]

# Carried over from Soccar1v1-v1, with min_envs and team_spirit set by judgement.
# The zoo's agent starts from the 2v2 bot, with the flags on its card.
Soccar3v3-v1:
  <<: *flagship
  min_envs: 86
  start_weights: {}
  task_parameters: {team_spirit: {1e7: 0, 2e8: 0.7}}
  stages: [*chase, *play, *improve, *refine, {<<: *master, min_envs: 342}]

# Set by judgement, from the trainings in docs/performance.md. A study of the first stage found nothing clearly better.
Soccar1v1-v0: &soccar
  n_timesteps: 300_000_000
  min_envs: 256
  rollout_steps: 16_384
  batch_size: 2048
  n_epochs: 2
  precondition: true
  learning_rate: {1e6: 4e-3, 4e6: 2e-3, 2e7: 1.3e-3, 1e8: 1e-3, 3e8: 5e-5}
  gamma: 0.99
  gae_lambda: {1e6: 0.73, 4e6: 0.8, 5e7: 0.88, 3e8: 0.92}
  ent_coef: {1e6: 0.004, 2e6: 0.007, 1e8: 0.005, 3e8: 0.001}
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs: {net_arch: [256, 128, 128], activation_fn: ReLU}
  # A bot that is paid to chase the ball never learns to leave it and defend, and burns all of its boost.
  reward_weights:
    speed_to_ball: {5e5: 0.1, 3e6: 0.01, 1.5e7: 0}
    face_ball: {5e5: 0.01, 3e6: 0}
    touch: {5e5: 0.05, 3e6: 0}
    goal_directed_touch: {1e7: 2, 4e7: 1}
    ball_to_goal: {1e7: 0.2, 4e7: 0.05}
    boost_pickup: {1e7: 0.5, 4e7: 1}
    boost_kept: {1e7: 0.015, 4e7: 0.035}
  stages:
    - {name: chase, until: {steps: 1e6}}
    - {name: play, until: {steps: 5e6}, rollout_steps: 32_768, n_epochs: 1}
    - {name: refine, rollout_steps: 65_536, batch_size: 4096}
  milestone_freq: 10_000_000

# Carried over from Soccar1v1-v0, with min_envs set by judgement.
# The zoo's agent starts from the 1v1 bot, with the flags on its card.
Soccar2v2-v0:
  <<: *soccar
  min_envs: 128

# Carried over from Soccar1v1-v0, with min_envs set by judgement.
# The zoo's agent starts from the 1v1 bot, with the flags on its card.
Soccar3v3-v0:
  <<: *soccar
  min_envs: 86

# Study 'ppo-TouchBall-v0', 24 trials of 20 seconds: trial 20. Mean seconds to success_rate 0.8 on 3 fresh seeds: 3.569.
# The settings before it: 4.423.
TouchBall-v0:
  n_timesteps: 730_000
  n_envs: 512
  rollout_steps: 8192
  batch_size: 1024
  n_epochs: 3
  learning_rate: lin_0.0057
  gamma: 0.98
  ent_coef: 0.014
  gae_lambda: 0.84
  clip_range: 0.4
  advantage_filter: 0.4
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs: {net_arch: [64, 64], activation_fn: ReLU}
  eval_freq: 250_000

# Study 'ppo-Shoot-v0', 24 trials of 30 seconds: trial 18. Mean seconds to success_rate 0.8 on 3 fresh seeds: 7.879. The
# settings before it: 24.55.
Shoot-v0:
  n_timesteps: 730_000
  n_envs: 512
  rollout_steps: 4096
  batch_size: 256
  n_epochs: 2
  learning_rate: lin_0.0099
  gamma: 0.98
  ent_coef: 0.0014
  gae_lambda: 0.77
  clip_range: 0.4
  advantage_filter: 0.4
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs: {net_arch: [256, 256], activation_fn: ReLU}
  eval_freq: 250_000

# Study 'ppo-Save-v0', 24 trials of 60 seconds: trial 21. Mean seconds to success_rate 0.8 on 3 fresh seeds: 41.01. The
# settings before it: missed on 3 of 3. Its n_timesteps is twice a trial's, by judgement.
Save-v0:
  n_timesteps: 3_000_000
  n_envs: 512
  rollout_steps: 4096
  batch_size: 256
  n_epochs: 4
  learning_rate: lin_0.0049
  gamma: 0.95
  ent_coef: 0.0088
  gae_lambda: 0.88
  clip_range: 0.4
  advantage_filter: 0.7
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs: {net_arch: [256, 256], activation_fn: ReLU}
  eval_freq: 250_000

# Study 'ppo-Aerial-v0', 24 trials of 60 seconds: trial 23. Mean seconds to success_rate 0.8 on 3 fresh seeds: 14.85.
# The settings before it: 37.09.
Aerial-v0:
  n_timesteps: 2_100_000
  n_envs: 512
  rollout_steps: 16_384
  batch_size: 256
  n_epochs: 3
  learning_rate: lin_0.0057
  gamma: 0.95
  ent_coef: 0.027
  gae_lambda: 0.83
  clip_range: 0.4
  advantage_filter: 0.4
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs: {net_arch: [64, 64], activation_fn: ReLU}
  eval_freq: 250_000

# Study 'ppo-default', 24 trials of 120 seconds, in each of Soccar2v2-v1, tutorial, gigalearn_bot: trial 13. Mean
# early_skill on 3 fresh seeds: 0.5982. The settings before it: 0.5435.
# A trial has about 4 million steps. What follows those is set by judgement, after Soccar1v1-v0.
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
