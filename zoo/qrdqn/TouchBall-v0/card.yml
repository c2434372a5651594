format_version: 1
training:
  algo: qrdqn
  env: TouchBall-v0
  commands:
  - rlgym-sb3 train --algo qrdqn --env TouchBall-v0 --seed 0
  seed: 0
  steps: 400000
  seconds: 190
  machines:
  - 1 core of AMD EPYC, Linux
evaluation:
  teams: null
  count: 1000
  physics: rust
  seed: 0
  results:
  - measure: success
    value: 0.995
    interval:
    - 0.9878809129423511
    - 0.9981748639500791
    own_goals: null
