# What tune searches without --search-space. docs/guides/tuning.md describes the form. The ranges are set by judgement.

# For tasks and RLGym envs.
default:
  learning_rate: {low: 1e-4, high: 1e-2, log: true}
  gamma: [0.95, 0.97, 0.98, 0.99, 0.995]
  gae_lambda: {low: 0.7, high: 1}
  rollout_steps: [2048, 4096, 8192, 16_384, 32_768]
  batch_size: [256, 512, 1024, 2048, 4096]
  n_epochs: {low: 1, high: 6}
  clip_range: [0.1, 0.2, 0.3, 0.4]
  ent_coef: {low: 1e-4, high: 0.03, log: true}
  precondition: [false, true]
  advantage_filter: {low: 0, high: 0.7, step: 0.1}
  policy_kwargs.net_arch: [[64, 64], [128, 128], [256, 256], [128, 128, 128], [256, 256, 256]]

# For its first stage. A trial is too short to judge the network of a long run.
Soccar1v1-v0: &soccar
  learning_rate: {low: 1e-3, high: 1e-2, log: true}
  gamma: [0.97, 0.98, 0.99]
  gae_lambda: {low: 0.5, high: 0.95}
  rollout_steps: [8192, 16_384, 32_768]
  batch_size: [1024, 2048, 4096]
  n_epochs: {low: 1, high: 4}
  ent_coef: {low: 5e-4, high: 0.015, log: true}
Soccar1v1-v1: *soccar
Soccar2v2-v0: *soccar
Soccar2v2-v1: *soccar
Soccar3v3-v0: *soccar
Soccar3v3-v1: *soccar

gymnasium:
  learning_rate: {low: 2e-5, high: 3e-3, log: true}
  gamma: [0.95, 0.98, 0.99, 0.995, 0.999]
  gae_lambda: {low: 0.7, high: 1}
  n_steps: [32, 128, 512, 2048]
  batch_size: [32, 64, 128, 256]
  n_epochs: {low: 2, high: 20}
  clip_range: [0.1, 0.2, 0.3, 0.4]
  ent_coef: [0, 0.001, 0.01, 0.03]
  policy_kwargs.net_arch: [[64, 64], [128, 128], [256, 256]]
  policy_kwargs.activation_fn: [ReLU, Tanh]
