format_version: 2
training:
  algo: ppo
  env: Soccar2v2-v1
  commands:
  - rlgym-sb3 train --algo ppo --env Soccar2v2-v1 -i ppo/Soccar1v1-v1 -n 9e7 --seed 0 --eval-freq 0 -params learning_rate:lin_7e-4
    ent_coef:0.006
  seed: 0
  steps: 1090155520
  first_step: 1000109056
  seconds: 1522
  machines:
  - 2 cores of AMD EPYC, Linux
evaluation:
  teams: 2v2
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
    value: 0.99625
    interval:
    - 0.9826313898142036
    - 1.0
    own_goals: 0.0025
  - measure: sweeper
    value: 0.96375
    interval:
    - 0.9416150042330775
    - 0.9767018274500907
    own_goals: 0.0025
  - measure: element
    value: 0.91375
    interval:
    - 0.8847013799194902
    - 0.9346055507735792
    own_goals: 0.0125
  - measure: necto
    value: 0.47375
    interval:
    - 0.4321415268287429
    - 0.5158782751514551
    own_goals: 0.07
  - measure: nexto
    value: 0.10875
    interval:
    - 0.08759009016634033
    - 0.1376574345861349
    own_goals: 0.085
