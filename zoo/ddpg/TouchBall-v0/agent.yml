format_version: 3
algo: DDPG
steps: 490048
samples: false
temperature: 1.0
observations:
  plain:
    type: box
    dtype: float32
    shape: [97]
    low: [-.inf]
    high: [.inf]
actions:
  type: box
  dtype: float32
  shape: [8]
  low: [-1.0]
  high: [1.0]
inputs: []
network:
  observations:
    plain:
      type: box
      dtype: float32
      shape: [97]
      low: [-.inf]
      high: [.inf]
  policy: DDPG.MlpPolicy
  kwargs:
    net_arch: [128, 128]
    activation_fn: {class: ReLU}
    n_critics: 1
game:
  team_size: 1v0
  tick_skip: 8
  observation:
  - {type: relative, padding: 0}
  action: {type: continuous, gain: 1.0}
  physics: rust
  rlbot_delay: true
versions: {rlgym-sb3: 0.1.0, stable-baselines3: 2.9.2, rlgym: 2.0.1, torch: 2.16.0,
  numpy: 1.26.4}
