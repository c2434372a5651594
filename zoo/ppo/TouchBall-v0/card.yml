format_version: 2
training:
  algo: ppo
  env: TouchBall-v0
  commands:
  - rlgym-sb3 train --algo ppo --env TouchBall-v0 --seed 0
  seed: 0
  steps: 737280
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
    value: 1.0
    interval:
    - 0.9952499039933753
    - 1.0
    own_goals: null
