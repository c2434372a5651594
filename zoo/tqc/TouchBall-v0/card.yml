format_version: 1
training:
  algo: tqc
  env: TouchBall-v0
  commands:
  - rlgym-sb3 train --algo tqc --env TouchBall-v0 --seed 0
  seed: 0
  steps: 400000
  seconds: 385
  machines:
  - 1 core of AMD EPYC, Linux
evaluation:
  teams: null
  count: 1000
  physics: rust
  seed: 0
  results:
  - measure: success
    value: 1.0
    interval:
    - 0.9952499039933753
    - 1.0
    own_goals: null
