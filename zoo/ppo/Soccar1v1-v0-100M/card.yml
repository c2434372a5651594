format_version: 1
training:
  algo: ppo
  env: Soccar1v1-v0
  commands:
  - rlgym-sb3 train --algo ppo --seed 0 --verbose 0 -f logs
  - rlgym-sb3 train --resume logs/ppo/Soccar1v1-v0_1 --eval-freq 2.5e7 --num-threads 1 -params n_workers:0
  seed: 0
  steps: 100000256
  first_step: 0
  seconds: 7199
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
    value: 0.95125
    interval:
    - 0.9253005509540475
    - 0.968263805481596
    own_goals: 0.005
  - measure: sweeper
    value: 0.55
    interval:
    - 0.5018442258382777
    - 0.5971656751518214
    own_goals: 0.0125
