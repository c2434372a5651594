format_version: 2
training:
  algo: ppo
  env: Soccar1v1-v0
  commands:
  - rlgym-sb3 train --algo ppo --env Soccar1v1-v0 --seed 0 --eval-freq 1e7
  seed: 0
  steps: 50036736
  first_step: 0
  seconds: 2320
  machines:
  - 2 cores of AMD EPYC, 2 ranks, Linux
evaluation:
  teams: 1v1
  start: mixed
  count: 400
  physics: rlgym
  seed: 0
  results:
  - measure: idle
    value: 0.99875
    interval:
    - 0.9865597145898599
    - 1.0
    own_goals: 0.0
  - measure: striker
    value: 0.93
    interval:
    - 0.9006400518747025
    - 0.950845096640149
    own_goals: 0.015
  - measure: sweeper
    value: 0.575
    interval:
    - 0.5267791855470164
    - 0.621735665938132
    own_goals: 0.0425
  - measure: element
    value: 0.23125
    interval:
    - 0.19313375558234402
    - 0.2746880265958738
    own_goals: 0.0525
  - measure: necto
    value: 0.13
    interval:
    - 0.10083699091307244
    - 0.1664897417601949
    own_goals: 0.0375
  - measure: nexto
    value: 0.0175
    interval:
    - 0.007885801811752769
    - 0.036668653633791785
    own_goals: 0.005
