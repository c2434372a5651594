format_version: 1
algo: ppo
env: my_env.py:with_a_provider
seed: 0
tracking_id: e838abc80cdcd2c2
working_folder: ./../../..
first_step: 0
trained_agent: null
teacher: null
conf_file: ./../../../c.yml
entry: {n_timesteps: 32}
settings:
  n_timesteps: 32
  policy: null
  policy_kwargs:
    net_arch: [2]
  gamma: 0.99
  device: auto
  num_threads: null
  n_envs: 1
  env_kwargs: {}
  normalize: {norm_obs: false, norm_reward: false, clip_obs: 10.0, clip_reward: 10.0, epsilon: 1.0e-08, norm_obs_keys: null}
  frame_stack: null
  vec_env_wrapper: []
  callback:
  - rlgym_sb3.vec_env.reward_terms_callback:RewardTermsCallback: {}
  n_workers: 0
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
  shared_info: {scale: 0.001}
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
task: null
task_digest: null
versions: {rlgym-sb3: 0.1.0, stable-baselines3: 2.9.2, rlgym: 2.0.1, torch: 2.16.0, numpy: 1.26.4}
machines: ['2 cores of AMD EPYC, Linux']
