format_version: 2
training:
  algo: ppo
  env: Soccar1v1-v1
  commands:
  - rlgym-sb3 train --algo ppo --seed 0
  seed: 0
  steps: 1000109056
  first_step: 0
  seconds: 17661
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
    value: 0.99375
    interval:
    - 0.9789189467382146
    - 0.9988038255390131
    own_goals: 0.0
  - measure: sweeper
    value: 0.8675
    interval:
    - 0.8304204765320331
    - 0.8973022957451946
    own_goals: 0.0
  - measure: element
    value: 0.81625
    interval:
    - 0.7761262868394778
    - 0.8501113369228983
    own_goals: 0.0125
  - measure: necto
    value: 0.80625
    interval:
    - 0.7651388190110623
    - 0.8412968245532942
    own_goals: 0.0275
  - measure: nexto
    value: 0.26625
    interval:
    - 0.22808692770604175
    - 0.3090417851652454
    own_goals: 0.0775
