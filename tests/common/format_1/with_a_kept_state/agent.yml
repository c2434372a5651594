format_version: 1
algo: PPO
steps: 16
samples: false
observations:
  plain:
    type: box
    dtype: float32
    shape: [3]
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
      shape: [3]
      low: [-.inf]
      high: [.inf]
  policy: PPO.MlpPolicy
  kwargs:
    net_arch: [2]
game: {team_size: 1v1, tick_skip: 8, physics: rust, rlbot_delay: true}
versions: {rlgym-sb3: 0.1.0, stable-baselines3: 2.9.2, rlgym: 2.0.1, torch: 2.16.0,
  numpy: 1.26.4}
