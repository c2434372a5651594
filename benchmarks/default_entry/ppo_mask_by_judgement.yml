# The baseline for ppo_mask's default entry: the settings that were set by judgement.
default:
  n_timesteps: 100_000_000
  min_envs: 64
  rollout_steps: 32_768
  batch_size: 2048
  n_epochs: 2
  learning_rate: lin_1e-3
  gamma: 0.99
  ent_coef: 0.01
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs: {net_arch: [128, 128], activation_fn: ReLU}
