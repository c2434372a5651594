format_version: 3
algo: MaskablePPO
steps: 1460260608
samples: true
temperature: 0.3
observations:
  plain:
    type: box
    dtype: float32
    shape: [189]
    low: [-.inf]
    high: [.inf]
actions:
  type: discrete
  dtype: int64
  shape: []
  low: [0.0]
  high: [89.0]
inputs: []
network:
  observations:
    plain:
      type: box
      dtype: float32
      shape: [189]
      low: [-.inf]
      high: [.inf]
  policy: rlgym_sb3.MaskableMlpPolicy
  kwargs:
    net_arch:
      shared: [384, 256]
      pi: [128]
      vf: [128]
    activation_fn: {class: ReLU}
    layer_norm: true
game:
  team_size: 3v3
  tick_skip: 8
  observation:
  - {type: compact, others: 1, symmetric: true, reflects_other_parts: true}
  - {type: details}
  - {type: further_cars, padding: 3}
  action: {type: lookup}
  physics: rust
  rlbot_delay: true
versions: {rlgym-sb3: 0.1.0, stable-baselines3: 2.9.2, rlgym: 2.0.1, torch: 2.16.0,
  numpy: 1.26.4}
