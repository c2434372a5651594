format_version: 1
training:
  algo: ppo
  env: Save-v0
  commands:
  - rlgym-sb3 train --algo ppo --env Save-v0 --seed 0
  seed: 0
  steps: 3014656
  seconds: 234
  machines:
  - 1 core of AMD EPYC, Linux
evaluation:
  teams: null
  count: 1000
  physics: rust
  seed: 0
  results:
  - measure: success
    value: 0.915
    interval:
    - 0.8959445882231258
    - 0.9307486388685076
    own_goals: null
