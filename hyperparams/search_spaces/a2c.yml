# What tune searches without --search-space. docs/guides/tuning.md describes the form. The ranges are set by judgement.

# For tasks and RLGym envs.
default:
  learning_rate: {low: 1e-4, high: 1e-2, log: true}
  gamma: [0.95, 0.97, 0.98, 0.99, 0.995]
  gae_lambda: {low: 0.7, high: 1}
  n_steps: [4, 8, 16, 32]
  ent_coef: {low: 1e-4, high: 0.03, log: true}
  vf_coef: {low: 0.1, high: 1}
  policy_kwargs.net_arch: [[64, 64], [128, 128], [256, 256], [128, 128, 128], [256, 256, 256]]

gymnasium:
  learning_rate: {low: 5e-5, high: 5e-3, log: true}
  gamma: [0.95, 0.98, 0.99, 0.995, 0.999]
  gae_lambda: {low: 0.7, high: 1}
  n_steps: [5, 8, 16, 32, 64]
  ent_coef: [0, 0.001, 0.01, 0.03]
  normalize_advantage: [false, true]
  policy_kwargs.net_arch: [[64, 64], [128, 128], [256, 256]]
  policy_kwargs.activation_fn: [ReLU, Tanh]
