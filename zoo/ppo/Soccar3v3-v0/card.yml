format_version: 1
training:
  algo: ppo
  env: Soccar3v3-v0
  commands:
  - rlgym-sb3 train --algo ppo --env Soccar3v3-v0 -i ppo/Soccar1v1-v0 -n 1e7 --seed 0 --eval-freq 0 -params learning_rate:lin_4e-4
    ent_coef:0.002
  seed: 0
  steps: 310116352
  first_step: 300077056
  seconds: 279
  machines:
  - 2 cores of AMD EPYC, 2 ranks, Linux
evaluation:
  teams: 3v3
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
    value: 0.97625
    interval:
    - 0.9574547704955809
    - 0.9856145364351121
    own_goals: 0.0025
  - measure: sweeper
    value: 0.73375
    interval:
    - 0.6967515054627086
    - 0.7661197816660043
    own_goals: 0.0125
