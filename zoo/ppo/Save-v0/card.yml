format_version: 2
training:
  algo: ppo
  env: Save-v0
  commands:
  - rlgym-sb3 train --algo ppo --env Save-v0 --seed 0
  seed: 0
  steps: 3002368
  first_step: 0
  seconds: 121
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
    value: 0.977
    interval:
    - 0.9654609373455268
    - 0.9847382658417242
    own_goals: null
