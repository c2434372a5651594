format_version: 2
training:
  algo: ppo
  env: Shoot-v0
  commands:
  - rlgym-sb3 train --algo ppo --env Shoot-v0 --seed 0
  seed: 0
  steps: 733184
  first_step: 0
  seconds: 30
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
    value: 0.986
    interval:
    - 0.9763174512027716
    - 0.9918100388370691
    own_goals: null
