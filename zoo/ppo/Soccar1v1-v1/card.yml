format_version: 2
training:
  algo: ppo
  env: Soccar1v1-v1
  commands:
  - rlgym-sb3 train --algo ppo --seed 0
  seed: 0
  steps: 518556672
  first_step: 0
  seconds: 9850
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
    value: 0.99
    interval:
    - 0.9733534268642379
    - 0.9969436028387324
    own_goals: 0.005
  - measure: sweeper
    value: 0.94625
    interval:
    - 0.9191367672257816
    - 0.9645265991108519
    own_goals: 0.0125
  - measure: element
    value: 0.855
    interval:
    - 0.8176674402343622
    - 0.8853028567953407
    own_goals: 0.0125
  - measure: necto
    value: 0.74
    interval:
    - 0.6954163661021427
    - 0.7798311586503325
    own_goals: 0.035
  - measure: nexto
    value: 0.2175
    interval:
    - 0.18182210218844042
    - 0.2587719572175002
    own_goals: 0.0375
