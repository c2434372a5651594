format_version: 1
training:
  algo: crossq
  env: TouchBall-v0
  commands:
  - rlgym-sb3 train --algo crossq --env TouchBall-v0 --seed 0
  seed: 0
  steps: 250048
  seconds: 323
  machines:
  - 1 core of AMD EPYC, Linux
evaluation:
  teams: null
  count: 1000
  physics: rust
  seed: 0
  results:
  - measure: success
    value: 0.947
    interval:
    - 0.9311434250907731
    - 0.9592948219211792
    own_goals: null
