format_version: 2
training:
  algo: tqc
  env: TouchBall-v0
  commands:
  - rlgym-sb3 train --algo tqc --env TouchBall-v0 --seed 0
  seed: 0
  steps: 220032
  first_step: 0
  seconds: 53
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
    value: 0.982
    interval:
    - 0.9714366109000264
    - 0.9887227516497744
    own_goals: null
