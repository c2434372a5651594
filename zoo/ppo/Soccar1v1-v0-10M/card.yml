format_version: 1
training:
  algo: ppo
  env: Soccar1v1-v0
  commands:
  - rlgym-sb3 train --algo ppo --seed 0 --verbose 0 -f logs
  - rlgym-sb3 train --resume logs/ppo/Soccar1v1-v0_1 --eval-freq 2.5e7 --num-threads 1 -params n_workers:0
  seed: 0
  steps: 10000384
  first_step: 0
  seconds: 640
  machines:
  - 2 cores of AMD EPYC, Linux
evaluation:
  teams: 1v1
  count: 400
  physics: rlgym
  seed: 0
  results:
  - measure: idle
    value: 0.99625
    interval:
    - 0.9826313898142036
    - 1.0
    own_goals: 0.0025
  - measure: striker
    value: 0.9275
    interval:
    - 0.897769881801269
    - 0.9487647716640776
    own_goals: 0.005
  - measure: sweeper
    value: 0.4325
    interval:
    - 0.3863331273709912
    - 0.48000350629237515
    own_goals: 0.0425
