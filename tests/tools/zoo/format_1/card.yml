format_version: 1
training:
  algo: ppo
  env: Soccar1v1-v0
  commands:
  - rlgym-sb3 train --algo ppo -i ppo/Soccar1v1-v0-50M -n 2.5e8 --seed 0 --eval-freq 1e7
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
    value: 0.99
    interval:
    - 0.9733534268642379
    - 0.9969436028387324
    own_goals: 0.0025
  - measure: sweeper
    value: 0.8175
    interval:
    - 0.7764413008448539
    - 0.8522715704422748
    own_goals: 0.01
