format_version: 1
training:
  algo: a2c
  env: TouchBall-v0
  commands:
  - rlgym-sb3 train --algo a2c --env TouchBall-v0 --seed 0
  seed: 0
  steps: 1001472
  seconds: 45
  machines:
  - 1 core of AMD EPYC, Linux
evaluation:
  teams: null
  count: 1000
  physics: rust
  seed: 0
  results:
  - measure: success
    value: 0.997
    interval:
    - 0.9906655711810836
    - 0.9993742694563666
    own_goals: null
