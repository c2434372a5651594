format_version: 2
training:
  algo: dqn
  env: TouchBall-v0
  commands:
  - rlgym-sb3 train --algo dqn --env TouchBall-v0 --seed 0
  seed: 0
  steps: 1600000
  first_step: 0
  seconds: 68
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
    value: 0.99
    interval:
    - 0.9813257553175642
    - 0.9947698622123163
    own_goals: null
