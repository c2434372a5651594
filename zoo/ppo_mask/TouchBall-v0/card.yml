format_version: 1
training:
  algo: ppo_mask
  env: TouchBall-v0
  commands:
  - rlgym-sb3 train --algo ppo_mask --env TouchBall-v0 --seed 0
  seed: 0
  steps: 1015808
  seconds: 68
  machines:
  - 1 core of AMD EPYC, Linux
evaluation:
  teams: null
  count: 1000
  physics: rust
  seed: 0
  results:
  - measure: success
    value: 0.918
    interval:
    - 0.8992073552813952
    - 0.9334619674277681
    own_goals: null
