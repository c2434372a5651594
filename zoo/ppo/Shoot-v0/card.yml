format_version: 1
training:
  algo: ppo
  env: Shoot-v0
  commands:
  - rlgym-sb3 train --algo ppo --env Shoot-v0 --seed 0
  seed: 0
  steps: 1015808
  seconds: 79
  machines:
  - 1 core of AMD EPYC, Linux
evaluation:
  teams: null
  count: 1000
  physics: rust
  seed: 0
  results:
  - measure: success
    value: 0.976
    interval:
    - 0.9642790597206554
    - 0.9839281115940857
    own_goals: null
