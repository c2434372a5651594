format_version: 2
training:
  algo: ppo
  env: Soccar1v1-v1
  commands:
  - rlgym-sb3 train --algo ppo --seed 0
  seed: 0
  steps: 163912704
  first_step: 0
  seconds: 3595
  machines:
  - 2 cores of AMD EPYC, Linux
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
    value: 0.995
    interval:
    - 0.9804441935999426
    - 0.9997538262020376
    own_goals: 0.0
  - measure: sweeper
    value: 0.92625
    interval:
    - 0.8959966428656551
    - 0.9480627630749391
    own_goals: 0.0125
  - measure: element
    value: 0.705
    interval:
    - 0.6590767051634312
    - 0.7468638888959747
    own_goals: 0.025
  - measure: necto
    value: 0.51875
    interval:
    - 0.470878732223424
    - 0.5662499806478631
    own_goals: 0.0325
  - measure: nexto
    value: 0.11625
    interval:
    - 0.08844864260842598
    - 0.1516503672925641
    own_goals: 0.03
