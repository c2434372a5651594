format_version: 2
training:
  algo: ppo
  env: Soccar1v1-v0
  commands:
  - rlgym-sb3 train --algo ppo --env Soccar1v1-v0 --seed 0 --eval-freq 1e7
  seed: 0
  steps: 10059776
  first_step: 0
  seconds: 616
  machines:
  - 2 cores of AMD EPYC, 2 ranks, Linux
evaluation:
  teams: 1v1
  start: mixed
  count: 400
  physics: rlgym
  seed: 0
  results:
  - measure: idle
    value: 0.9975
    interval:
    - 0.9849376395026704
    - 1.0
    own_goals: 0.0
  - measure: striker
    value: 0.9125
    interval:
    - 0.8809239746778597
    - 0.9359077084904572
    own_goals: 0.01
  - measure: sweeper
    value: 0.3625
    interval:
    - 0.31860652665266714
    - 0.40911624562456056
    own_goals: 0.02
  - measure: element
    value: 0.08125
    interval:
    - 0.05825206186538884
    - 0.11254001734253197
    own_goals: 0.02
  - measure: necto
    value: 0.025
    interval:
    - 0.013507753389579387
    - 0.045898187204480016
    own_goals: 0.015
  - measure: nexto
    value: 0.0075
    interval:
    - 0.0015953263037223643
    - 0.02315714894380239
    own_goals: 0.005
