format_version: 1
algo: dqn
env: CartPole-v1
seed: 0
tracking_id: 6c43448866c4e7e9
working_folder: ./../../..
first_step: 0
trained_agent: null
teacher: null
conf_file: ./../../../c.yml
entry: {n_timesteps: 32}
settings:
  n_timesteps: 32
  policy: MultiInputPolicy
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
  callback: []
  n_workers: null
  env_timeout: 120.0
  metrics: null
  action_masks: null
  reward_reducer: null
  gym_packages: []
  env_wrapper:
  - gymnasium.wrappers.TimeAwareObservation: {flatten: false}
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
  save_replay_buffer: true
  log_interval: null
  stats_window_size: null
  tensorboard_log: null
  track: false
  wandb: {}
  learning_rate: 0.0001
  buffer_size: 40
  learning_starts: 8
  batch_size: 4
  train_freq: 4
  gradient_steps: 1
  n_steps: 1
  replay_buffer_class: null
  replay_buffer_kwargs: {}
  optimize_memory_usage: false
  tau: 1.0
  target_update_interval: 10000
  exploration_fraction: 0.1
  exploration_initial_eps: 1.0
  exploration_final_eps: 0.05
  max_grad_norm: 10.0
  prioritized_replay: true
  prioritized_replay_alpha: 0.6
  prioritized_replay_beta: 0.4
  prioritized_replay_eps: 1.0e-06
task: null
task_digest: null
versions: {rlgym-sb3: 0.1.0, stable-baselines3: 2.9.2, rlgym: 2.0.1, torch: 2.16.0, numpy: 1.26.4}
machines: ['2 cores of AMD EPYC, Linux']
