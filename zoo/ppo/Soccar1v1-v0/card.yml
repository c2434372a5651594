format_version: 2
training:
  algo: ppo
  env: Soccar1v1-v0
  commands:
  - rlgym-sb3 train --algo ppo --env Soccar1v1-v0 -i ppo/Soccar1v1-v0-50M -n 2.5e8 --seed 0 --eval-freq 1e7
  - rlgym-sb3 train --resume logs/ppo/Soccar1v1-v0_1 -params precision:bfloat16
  - rlgym-sb3 train --resume logs/ppo/Soccar1v1-v0_1 -params precision:float32
  - rlgym-sb3 train --resume logs/ppo/Soccar1v1-v0_1
  - rlgym-sb3 train --resume logs/ppo/Soccar1v1-v0_1
  - rlgym-sb3 train --resume logs/ppo/Soccar1v1-v0_1 --eval-freq 5e7
  - rlgym-sb3 train --resume logs/ppo/Soccar1v1-v0_1
  - rlgym-sb3 train --resume logs/ppo/Soccar1v1-v0_1
  seed: 0
  steps: 300077056
  first_step: 50036736
  seconds: 11180
  machines:
  - 2 cores of AMD EPYC, 2 ranks, Linux
  - 2 cores of Intel Xeon 2.00GHz, 2 ranks, Linux
evaluation:
  teams: 1v1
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
    value: 0.97625
    interval:
    - 0.9555007713774695
    - 0.9875685355532235
    own_goals: 0.0025
  - measure: sweeper
    value: 0.795
    interval:
    - 0.752655210494301
    - 0.8315032053472833
    own_goals: 0.0075
  - measure: element
    value: 0.48
    interval:
    - 0.4318431468165136
    - 0.5285528927874468
    own_goals: 0.0225
  - measure: necto
    value: 0.355
    interval:
    - 0.3102385834372163
    - 0.40263270369149656
    own_goals: 0.0325
  - measure: nexto
    value: 0.0575
    interval:
    - 0.03838628638166567
    - 0.0853760898559581
    own_goals: 0.02
