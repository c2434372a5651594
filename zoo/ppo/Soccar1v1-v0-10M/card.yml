format_version: 1
training:
  algo: ppo
  env: Soccar1v1-v0
  commands:
  - rlgym-sb3 train --algo ppo --seed 0 --verbose 0 -f logs
  seed: 0
  steps: 10000384
  seconds: 523
  machines:
  - 2 cores of AMD EPYC, Linux
evaluation:
  teams: 1v1
  count: 400
  physics: rlgym
  seed: 0
  results:
  - measure: idle
    value: 0.99125
    interval:
    - 0.9770855445241707
    - 0.995686732703552
    own_goals: 0.0
  - measure: striker
    value: 0.905
    interval:
    - 0.8728935053075002
    - 0.9290866927123018
    own_goals: 0.0125
  - measure: sweeper
    value: 0.395
    interval:
    - 0.34985263383231197
    - 0.44222657408848015
    own_goals: 0.04
