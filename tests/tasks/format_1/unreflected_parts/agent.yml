format_version: 1
algo: PPO
steps: 0
samples: true
observations:
  plain:
    type: box
    dtype: float32
    shape: [155]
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
      shape: [155]
      low: [-.inf]
      high: [.inf]
  policy: PPO.MlpPolicy
  kwargs:
    net_arch: [2]
game:
  team_size: 1v1
  tick_skip: 8
  observation:
  - {type: compact, others: 0, symmetric: true}
  - type: default
    padding: 1
    pos_coef: [0.0004347826086956522, 0.0004347826086956522, 0.0004347826086956522]
    lin_vel_coef: [0.0004347826086956522, 0.0004347826086956522, 0.0004347826086956522]
    ang_vel_coef: [0.3183098861837907, 0.3183098861837907, 0.3183098861837907]
    pad_timer_coef: 0.1
    boost_coef: 0.01
  action: {type: lookup}
  physics: rust
  rlbot_delay: true
versions: {rlgym-sb3: 0.1.0, stable-baselines3: 2.9.2, rlgym: 2.0.1, torch: 2.16.0,
  numpy: 1.26.4}
