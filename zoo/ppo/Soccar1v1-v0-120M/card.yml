format_version: 2
training:
  algo: ppo
  env: Soccar1v1-v0
  commands:
  - rlgym-sb3 train --algo ppo --env Soccar1v1-v0 -i ppo/Soccar1v1-v0-50M -n 2.5e8 --seed 0 --eval-freq 1e7
  - rlgym-sb3 train --resume logs/ppo/Soccar1v1-v0_1 -params precision:bfloat16
  - rlgym-sb3 train --resume logs/ppo/Soccar1v1-v0_1 -params precision:float32
  seed: 0
  steps: 120029184
  first_step: 50036736
  seconds: 2984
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
    value: 0.9725
    interval:
    - 0.9506132400825602
    - 0.9850303242738754
    own_goals: 0.0025
  - measure: sweeper
    value: 0.7575
    interval:
    - 0.7132897948982573
    - 0.7966111952007526
    own_goals: 0.0175
  - measure: element
    value: 0.3475
    interval:
    - 0.30316667677068143
    - 0.39485312520951654
    own_goals: 0.01
  - measure: necto
    value: 0.23625
    interval:
    - 0.19821304006052867
    - 0.27950973221669906
    own_goals: 0.03
  - measure: nexto
    value: 0.0375
    interval:
    - 0.022501404346143093
    - 0.061657011495441075
    own_goals: 0.0025
