# What tune searches without --search-space. docs/guides/tuning.md describes the form. The ranges are set by judgement.

# For tasks and RLGym envs.
default:
  learning_rate: {low: 1e-4, high: 5e-3, log: true}
  gamma: [0.95, 0.97, 0.98, 0.99, 0.995]
  n_steps: [1, 3, 5, 8]
  update_ratio: {low: 0.004, high: 0.125, log: true}
  batch_size: [128, 256, 512, 1024]
  learning_starts: [2000, 10_000, 50_000]
  tau: {low: 0.002, high: 0.1, log: true}
  noise_type: [normal, ornstein-uhlenbeck]
  noise_std: {low: 0.05, high: 0.6}
  policy_kwargs.net_arch: [[64, 64], [128, 128], [256, 256]]

gymnasium:
  learning_rate: {low: 5e-5, high: 3e-3, log: true}
  gamma: [0.95, 0.98, 0.99, 0.995, 0.999]
  n_steps: [1, 3, 5]
  update_ratio: [0.125, 0.25, 0.5, 1]
  batch_size: [32, 64, 128, 256]
  tau: {low: 0.002, high: 0.1, log: true}
  noise_type: [normal, ornstein-uhlenbeck]
  noise_std: {low: 0.05, high: 0.6}
  policy_kwargs.net_arch: [[64, 64], [128, 128], [256, 256]]
