format_version: 1
algo: ppo
env: TouchBall-v0
seed: 0
tracking_id: 858d96166ac177a0
working_folder: ./../../..
first_step: 0
trained_agent: null
teacher: null
conf_file: ./../../../c.yml
entry:
  n_timesteps: 64
  n_envs: 2
  n_steps: 16
  batch_size: 32
  n_epochs: 1
  learning_rate: lin_0.008
  normalize: true
  policy_kwargs:
    net_arch: [2]
  keep_last: 1
settings:
  n_timesteps: 64
  policy: null
  policy_kwargs:
    net_arch: [2]
  gamma: 0.99
  device: auto
  num_threads: 1
  n_envs: 2
  env_kwargs: {}
  normalize: {norm_obs: true, norm_reward: true, clip_obs: 10.0, clip_reward: 10.0, epsilon: 1.0e-08, norm_obs_keys: null}
  frame_stack: null
  vec_env_wrapper: []
  callback: []
  n_workers: null
  env_timeout: 120.0
  metrics: null
  action_masks: null
  reward_reducer: null
  gym_packages: []
  env_wrapper: []
  monitor_kwargs: {}
  vec_env: dummy
  reward_weights: {}
  start_weights: {}
  opponents: {}
  shared_info: {}
  stages: []
  snapshot_freq: 500000
  pool_size: 16
  distill_steps: 1000000
  eval_freq: null
  eval_episodes: null
  eval_opponents: [idle, striker, sweeper]
  n_eval_envs: 1
  eval_env_kwargs: {}
  save_freq: 0
  save_minutes: 5.0
  keep_last: 1
  milestone_freq: 50000000
  save_replay_buffer: false
  log_interval: null
  stats_window_size: null
  tensorboard_log: null
  track: false
  wandb: {}
  learning_rate: lin_0.008
  n_steps: 16
  gae_lambda: 0.95
  normalize_advantage: true
  batch_size: 32
  n_epochs: 1
  clip_range: 0.2
  clip_range_vf: null
  ent_coef: 0.0
  vf_coef: 0.5
  max_grad_norm: 0.5
  target_kl: null
  rollout_buffer_class: null
  rollout_buffer_kwargs: {}
  use_sde: false
  sde_sample_freq: -1
task:
  team_size: 1v0
  tick_skip: 8
  observation:
  - {type: relative, padding: 0}
  action: {type: lookup}
  rewards:
    touch: {type: touch, weight: 10.0, zero_sum: false, team_spirit: 0.0}
    speed_to_ball: {type: speed_to_ball, weight: 0.1, zero_sum: false, team_spirit: 0.0, allow_negative: true}
  starts:
    random:
      type: random
      weight: 1.0
      ball_speed: [0.0, 500.0]
      car_speed: [0.0, 1400.0]
      airborne_ball: 0.0
  ends:
  - {type: first_touch, truncates: false}
  - {type: timeout, truncates: true, seconds: 8.0}
  success:
    touch: {type: touch, weight: 1.0, zero_sum: false, team_spirit: 0.0}
  hitbox: [octane]
  mutators: {gravity: 1.0, boost_consumption: 1.0, dodge_deadzone: 0.5, boost_strength: 1.0, boost_recharge: 0.0, boost_pads: true}
task_digest: 2b6d5be3faceb21abab92a4cd7f6e1951bcb81ad73969062df1585a10179ce79
versions: {rlgym-sb3: 0.1.0, stable-baselines3: 2.9.2, rlgym: 2.0.1, torch: 2.16.0, numpy: 1.26.4}
