format_version: 2
training:
  algo: ppo
  env: Soccar2v2-v1
  commands:
  - rlgym-sb3 train --algo ppo --env Soccar2v2-v1 -i ppo/Soccar2v2-v1-1090M -n 1.9e8 --seed 0 --eval-freq 0 -params learning_rate:lin_1e-3
    ent_coef:0.006
  seed: 0
  steps: 1280209920
  first_step: 1090155520
  seconds: 2682
  machines:
  - 2 cores of AMD EPYC, Linux
evaluation:
  teams: 2v2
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
    value: 1.0
    interval:
    - 0.9882054726888818
    - 1.0
    own_goals: 0.0
  - measure: sweeper
    value: 0.88375
    interval:
    - 0.8491034419573557
    - 0.9107975481416543
    own_goals: 0.01
  - measure: element
    value: 0.89375
    interval:
    - 0.8610072164945441
    - 0.9186957538024856
    own_goals: 0.0125
  - measure: necto
    value: 0.50625
    interval:
    - 0.46481245030150853
    - 0.5475637873222539
    own_goals: 0.0575
  - measure: nexto
    value: 0.11625
    interval:
    - 0.09306914066310251
    - 0.14702986923788758
    own_goals: 0.045
