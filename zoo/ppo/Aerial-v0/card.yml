format_version: 2
training:
  algo: ppo
  env: Aerial-v0
  commands:
  - rlgym-sb3 train --algo ppo --env Aerial-v0 --seed 0
  seed: 0
  steps: 2113536
  first_step: 0
  seconds: 62
  machines:
  - 1 core of AMD EPYC, Linux
evaluation:
  teams: null
  start: null
  count: 1000
  physics: rust
  seed: 0
  results:
  - measure: success
    value: 0.998
    interval:
    - 0.9921193392013213
    - 0.9999125333086388
    own_goals: null
