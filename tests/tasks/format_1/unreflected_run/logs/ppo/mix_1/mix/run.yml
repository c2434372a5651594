format_version: 1
algo: ppo
env: mix.yml
seed: 0
tracking_id: 3efd0c0b47e2aa00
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
  policy_kwargs:
    net_arch: [2]
  keep_last: 1
  eval_freq: 0
settings:
  n_timesteps: 64
  policy: null
  policy_kwargs:
    net_arch: [2]
  gamma: 0.99
  device: auto
  num_threads: null
  n_envs: 2
  env_kwargs: {}
  normalize: {norm_obs: false, norm_reward: false, clip_obs: 10.0, clip_reward: 10.0, epsilon: 1.0e-08, norm_obs_keys: null}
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
  eval_freq: 0
  eval_episodes: null
  eval_opponents: [idle, striker, sweeper]
  eval_clip: 0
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
  learning_rate: 0.0003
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
  critic_learning_rate: null
  critic_max_grad_norm: null
  n_rollouts: 1
  micro_batch_size: null
  precision: float32
  precondition: false
  use_sde: false
  sde_sample_freq: -1
task:
  team_size: 1
  tick_skip: 8
  observation:
  - {type: compact, others: 0, symmetric: true}
  - type: default
    padding: 1
    pos_coef: [0.0004347826086956522, 0.0004347826086956522, 0.0004347826086956522]
    lin_vel_coef: [0.0004347826086956522, 0.0004347826086956522, 0.0004347826086956522]
    ang_vel_coef: [0.3183098861837907, 0.3183098861837907, 0.3183098861837907]
    pad_timer_coef: 0.1
    boost_coef: 0.01
  action: {type: lookup}
  rewards:
    goal: {type: goal, weight: 10.0, zero_sum: false, team_spirit: 0.0}
    touch: {type: touch, weight: 0.1, zero_sum: false, team_spirit: 0.0}
  starts:
    kickoff: {type: kickoff, weight: 1.0, shift: 0.0}
  ends:
  - {type: goal, truncates: false}
  - {type: no_touch, truncates: true, seconds: 30.0}
  - {type: timeout, truncates: true, seconds: 300.0}
  success: {}
  hitbox: [octane]
  mutators: {gravity: 1.0, boost_consumption: 1.0, dodge_deadzone: 0.5, boost_strength: 1.0, boost_recharge: 0.0, boost_pads: true}
task_digest: f5b9473ea1589adc896574e2fb3590e9d617bca1578c6d848e88991b43ed2630
versions: {rlgym-sb3: 0.1.0, stable-baselines3: 2.9.2, rlgym: 2.0.1, torch: 2.16.0, numpy: 1.26.4}
machines: ['2 cores of AMD EPYC, Linux']
