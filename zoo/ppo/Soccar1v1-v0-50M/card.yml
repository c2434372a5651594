format_version: 1
training:
  algo: ppo
  env: Soccar1v1-v0
  commands:
  - rlgym-sb3 train --algo ppo --seed 0 --eval-freq 1e7
  seed: 0
  steps: 50036736
  first_step: 0
  seconds: 2320
  machines:
  - 2 cores of AMD EPYC, 2 ranks, Linux
evaluation:
  teams: 1v1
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
    value: 0.9775
    interval:
    - 0.9576620270327905
    - 0.987882527422655
    own_goals: 0.0025
  - measure: sweeper
    value: 0.6875
    interval:
    - 0.6410265856572734
    - 0.730260543055598
    own_goals: 0.0225
