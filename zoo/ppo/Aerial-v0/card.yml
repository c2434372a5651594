format_version: 1
training:
  algo: ppo
  env: Aerial-v0
  commands:
  - rlgym-sb3 train --algo ppo --env Aerial-v0 --seed 0
  seed: 0
  steps: 3014656
  seconds: 167
  machines:
  - 1 core of AMD EPYC, Linux
evaluation:
  teams: null
  count: 1000
  physics: rust
  seed: 0
  results:
  - measure: success
    value: 0.992
    interval:
    - 0.9838972907217005
    - 0.9961823905531999
    own_goals: null
