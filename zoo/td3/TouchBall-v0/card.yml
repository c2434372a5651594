format_version: 1
training:
  algo: td3
  env: TouchBall-v0
  commands:
  - rlgym-sb3 train --algo td3 --env TouchBall-v0 --seed 0
  seed: 0
  steps: 300032
  seconds: 193
  machines:
  - 1 core of AMD EPYC, Linux
evaluation:
  teams: null
  count: 1000
  physics: rust
  seed: 0
  results:
  - measure: success
    value: 0.994
    interval:
    - 0.9865322843937122
    - 0.9975314606262081
    own_goals: null
