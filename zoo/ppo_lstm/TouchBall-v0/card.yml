format_version: 2
training:
  algo: ppo_lstm
  env: TouchBall-v0
  commands:
  - rlgym-sb3 train --algo ppo_lstm --env TouchBall-v0 --seed 0
  seed: 0
  steps: 501760
  first_step: 0
  seconds: 63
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
    value: 0.999
    interval:
    - 0.9936357133000449
    - 1.0
    own_goals: null
