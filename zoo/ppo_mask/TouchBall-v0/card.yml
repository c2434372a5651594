format_version: 2
training:
  algo: ppo_mask
  env: TouchBall-v0
  commands:
  - rlgym-sb3 train --algo ppo_mask --env TouchBall-v0 --seed 0
  seed: 0
  steps: 360448
  first_step: 0
  seconds: 19
  machines:
  - 1 core of AMD EPYC, Linux
evaluation:
  teams: null
  start: null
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
