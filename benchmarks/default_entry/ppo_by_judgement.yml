# The baseline for ppo's default entry: the settings that were set by judgement.
default:
  n_timesteps: 100_000_000
  min_envs: 64
  rollout_steps: 32_768
  batch_size: 4096
  n_epochs: 2
  learning_rate: 3e-4
  gamma: 0.99
  ent_coef: 0.01
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs: {net_arch: [256, 256, 256], activation_fn: ReLU}
