format_version: 2
training:
  algo: ppo
  env: Soccar3v3-v0
  commands:
  - rlgym-sb3 train --algo ppo --env Soccar3v3-v0 -i ppo/Soccar1v1-v0 -n 1e7 --seed 0 --eval-freq 0 -params learning_rate:lin_4e-4
    ent_coef:0.002
  seed: 0
  steps: 310116352
  first_step: 300077056
  seconds: 279
  machines:
  - 2 cores of AMD EPYC, 2 ranks, Linux
evaluation:
  teams: 3v3
  start: mixed
  count: 400
  physics: rlgym
  seed: 0
  results:
  - measure: idle
    value: 0.99625
    interval:
    - 0.9833358326784489
    - 0.9993374346482837
    own_goals: 0.0
  - measure: striker
    value: 0.97
    interval:
    - 0.9485301005547362
    - 0.9821629687521944
    own_goals: 0.0025
  - measure: sweeper
    value: 0.75125
    interval:
    - 0.7130291605690584
    - 0.7844955919061891
    own_goals: 0.03
  - measure: element
    value: 0.57625
    interval:
    - 0.5299976880561118
    - 0.6209924109537891
    own_goals: 0.04
  - measure: necto
    value: 0.045
    interval:
    - 0.03234556849793873
    - 0.06666433249216028
    own_goals: 0.0825
  - measure: nexto
    value: 0.0125
    interval:
    - 0.005563794057865029
    - 0.029089671288669627
    own_goals: 0.0375
