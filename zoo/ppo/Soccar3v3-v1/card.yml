format_version: 2
training:
  algo: ppo
  env: Soccar3v3-v1
  commands:
  - rlgym-sb3 train --algo ppo --env Soccar3v3-v1 -i ppo/Soccar2v2-v1 -n 8e7 --seed 0 --eval-freq 0 -params learning_rate:lin_1e-3
    ent_coef:0.006
  - rlgym-sb3 train --resume logs/ppo/Soccar3v3-v1_1 -n 1.8e8
  seed: 0
  steps: 1460260608
  first_step: 1280209920
  seconds: 2809
  machines:
  - 2 cores of AMD EPYC, Linux
evaluation:
  teams: 3v3
  start: mixed
  count: 400
  physics: rlgym
  seed: 0
  results:
  - measure: idle
    value: 1.0
    interval:
    - 0.9882054726888818
    - 1.0
    own_goals: 0.0
  - measure: striker
    value: 0.99875
    interval:
    - 0.9865597145898599
    - 1.0
    own_goals: 0.0
  - measure: sweeper
    value: 0.93875
    interval:
    - 0.9146920947525441
    - 0.9541197864355748
    own_goals: 0.0075
  - measure: element
    value: 0.91625
    interval:
    - 0.8873288578397207
    - 0.9369285679028536
    own_goals: 0.0125
  - measure: necto
    value: 0.4375
    interval:
    - 0.4019913781456115
    - 0.47424624561676476
    own_goals: 0.0675
  - measure: nexto
    value: 0.12125
    interval:
    - 0.09890212116890716
    - 0.15109787883109282
    own_goals: 0.09
