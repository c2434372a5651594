format_version: 3
algo: RecurrentPPO
steps: 501760
samples: true
temperature: 1.0
observations:
  plain:
    type: box
    dtype: float32
    shape: [97]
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
      shape: [97]
      low: [-.inf]
      high: [.inf]
  policy: RecurrentPPO.MlpLstmPolicy
  kwargs:
    net_arch: [256, 256]
    activation_fn: {class: ReLU}
    lstm_hidden_size: 64
    enable_critic_lstm: false
game:
  team_size: 1v0
  tick_skip: 8
  observation:
  - {type: relative, padding: 0}
  action: {type: lookup}
  physics: rust
  rlbot_delay: true
versions: {rlgym-sb3: 0.1.0, stable-baselines3: 2.9.2, rlgym: 2.0.1, torch: 2.16.0,
  numpy: 1.26.4}
