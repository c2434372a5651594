format_version: 1
training:
  algo: ppo
  env: Soccar1v1-v0
  commands:
  - rlgym-sb3 train --algo ppo --seed 0 --eval-freq 1e7
  seed: 0
  steps: 10059776
  first_step: 0
  seconds: 616
  machines:
  - 2 cores of AMD EPYC, 2 ranks, Linux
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
    value: 0.9275
    interval:
    - 0.8982356909514517
    - 0.9482989625138949
    own_goals: 0.0125
  - measure: sweeper
    value: 0.365
    interval:
    - 0.32062385674336535
    - 0.4120494105833673
    own_goals: 0.0225
