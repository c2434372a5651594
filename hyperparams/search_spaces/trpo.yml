# What tune searches without --search-space. docs/guides/tuning.md describes the form. The ranges are set by judgement.

# For tasks and RLGym envs.
default:
  learning_rate: {low: 1e-4, high: 1e-2, log: true}
  gamma: [0.95, 0.97, 0.98, 0.99, 0.995]
  gae_lambda: {low: 0.7, high: 1}
  rollout_steps: [4096, 8192, 16_384, 32_768]
  batch_size: [512, 1024, 2048]
  n_critic_updates: {low: 1, high: 10}
  cg_max_steps: [5, 10, 15]
  target_kl: {low: 0.003, high: 0.1, log: true}
  policy_kwargs.net_arch: [[64, 64], [128, 128], [256, 256]]

gymnasium:
  learning_rate: {low: 1e-4, high: 5e-3, log: true}
  gamma: [0.95, 0.98, 0.99, 0.995, 0.999]
  gae_lambda: {low: 0.7, high: 1}
  n_steps: [256, 512, 1024, 2048]
  n_critic_updates: {low: 5, high: 20}
  cg_max_steps: [10, 15, 25]
  target_kl: {low: 0.003, high: 0.1, log: true}
  policy_kwargs.net_arch: [[64, 64], [128, 128], [256, 256]]
  policy_kwargs.activation_fn: [ReLU, Tanh]
