format_version: 1
training:
  algo: sac
  env: TouchBall-v0
  commands:
  - rlgym-sb3 train --algo sac --env TouchBall-v0 --seed 0
  seed: 0
  steps: 134720
  seconds: 61
  machines:
  - 1 core of AMD EPYC, Linux
evaluation:
  teams: null
  count: 1000
  physics: rust
  seed: 0
  results:
  - measure: success
    value: 0.965
    interval:
    - 0.9514935555994241
    - 0.9748012651177075
    own_goals: null
