format_version: 1
training:
  algo: ddpg
  env: TouchBall-v0
  commands:
  - rlgym-sb3 train --algo ddpg --env TouchBall-v0 --seed 0
  seed: 0
  steps: 300032
  seconds: 113
  machines:
  - 1 core of AMD EPYC, Linux
evaluation:
  teams: null
  count: 1000
  physics: rust
  seed: 0
  results:
  - measure: success
    value: 0.991
    interval:
    - 0.9826047054387822
    - 0.9954829439636083
    own_goals: null
