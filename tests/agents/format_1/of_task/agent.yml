format_version: 1
algo: MaskablePPO
steps: 0
samples: false
observations:
  plain:
    type: box
    dtype: float32
    shape: [113]
    low: [-.inf]
    high: [.inf]
actions:
  type: discrete
  dtype: int64
  shape: []
  low: [0.0]
  high: [89.0]
inputs:
- type: normalize
  keys: ['']
  clip: 10.0
  epsilon: 1.0e-08
- type: frame_stack
  frames: 2
  channels_first: []
network:
  observations:
    plain:
      type: box
      dtype: float32
      shape: [226]
      low: [-.inf]
      high: [.inf]
  policy: MaskablePPO.MlpPolicy
  kwargs:
    net_arch: [4]
game:
  team_size: 1v1
  tick_skip: 6
  observation:
  - {type: relative, padding: 1}
  action: {type: lookup}
versions: {rlgym-sb3: 0.1.0, stable-baselines3: 2.9.2, rlgym: 2.0.1, torch: 2.16.0,
  numpy: 1.26.4}
