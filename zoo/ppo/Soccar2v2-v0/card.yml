format_version: 2
training:
  algo: ppo
  env: Soccar2v2-v0
  commands:
  - rlgym-sb3 train --algo ppo --env Soccar2v2-v0 -i ppo/Soccar1v1-v0 -n 1e7 --seed 0 --eval-freq 0 -params learning_rate:lin_4e-4
    ent_coef:0.002
  seed: 0
  steps: 310104064
  first_step: 300077056
  seconds: 262
  machines:
  - 2 cores of AMD EPYC, 2 ranks, Linux
evaluation:
  teams: 2v2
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
    value: 0.96375
    interval:
    - 0.9403210830378668
    - 0.9779957486453015
    own_goals: 0.005
  - measure: sweeper
    value: 0.69
    interval:
    - 0.646327562844328
    - 0.7299100609180481
    own_goals: 0.03
  - measure: element
    value: 0.42125
    interval:
    - 0.3759293768390547
    - 0.46813002910153934
    own_goals: 0.035
  - measure: necto
    value: 0.11
    interval:
    - 0.0856716371453286
    - 0.14205113513189913
    own_goals: 0.06
  - measure: nexto
    value: 0.0175
    interval:
    - 0.009626562781361358
    - 0.0349278926641832
    own_goals: 0.0325
