format_version: 2
training:
  algo: trpo
  env: TouchBall-v0
  commands:
  - rlgym-sb3 train --algo trpo --env TouchBall-v0 --seed 0
  seed: 0
  steps: 593920
  first_step: 0
  seconds: 74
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
    value: 0.996
    interval:
    - 0.9892563418509371
    - 0.9987914669140031
    own_goals: null
