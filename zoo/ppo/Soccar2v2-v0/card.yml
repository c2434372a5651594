format_version: 1
training:
  algo: ppo
  env: Soccar2v2-v0
  commands:
  - rlgym-sb3 train --algo ppo --env Soccar2v2-v0 -i ppo/Soccar1v1-v0 -n 1e7 --seed 0 --eval-freq 0 -params learning_rate:lin_4e-4
    ent_coef:0.002
  seed: 0
  steps: 310104064
  first_step: 300077056
  seconds: 262
  machines:
  - 2 cores of AMD EPYC, 2 ranks, Linux
evaluation:
  teams: 2v2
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
    value: 0.98625
    interval:
    - 0.9689617899759257
    - 0.9939094971527871
    own_goals: 0.0025
  - measure: sweeper
    value: 0.7675
    interval:
    - 0.726447792123922
    - 0.8032551781731078
    own_goals: 0.015
