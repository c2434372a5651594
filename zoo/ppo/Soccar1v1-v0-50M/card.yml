format_version: 1
training:
  algo: ppo
  env: Soccar1v1-v0
  commands:
  - rlgym-sb3 train --algo ppo --seed 0 --verbose 0 -f logs
  - rlgym-sb3 train --resume logs/ppo/Soccar1v1-v0_1 --eval-freq 2.5e7 --num-threads 1 -params n_workers:0
  seed: 0
  steps: 50000384
  first_step: 0
  seconds: 3441
  machines:
  - 2 cores of AMD EPYC, Linux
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
    value: 0.95
    interval:
    - 0.924230030417557
    - 0.966859078493334
    own_goals: 0.01
  - measure: sweeper
    value: 0.54625
    interval:
    - 0.4984054984515728
    - 0.5931786599642689
    own_goals: 0.02
