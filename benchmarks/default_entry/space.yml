# The search space of the studies for the `default` entries. A single choice is what experiments on Soccar had settled.
# Trials this short would favour a tiny network, which a long run outgrows, so none is offered.
learning_rate: {low: 8e-4, high: 8e-3, log: true, linear: false}
gamma: [0.95, 0.97, 0.98, 0.99]
gae_lambda: {low: 0.55, high: 0.95}
ent_coef: {low: 1e-3, high: 0.015, log: true}
rollout_steps: [8192, 16_384, 32_768]
batch_size: [512, 1024, 2048]
n_epochs: [1, 2]
advantage_filter: {low: 0, high: 0.7, step: 0.1}
policy_kwargs.net_arch: [[256, 128, 128], [256, 256, 256]]
precondition: [true]
play_temperature: [0.5]
min_envs: [128]
