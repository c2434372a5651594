format_version: 1
team_size: 1
tick_skip: 6
observation:
- {type: relative, padding: 1}
action: {type: lookup}
rewards:
  goal: {type: goal, weight: 10.0, zero_sum: false, team_spirit: 0.0}
  touch: {type: touch, weight: 0.1, zero_sum: false, team_spirit: 0.0}
starts:
  random:
    type: random
    weight: 1.0
    ball_speed: [0.0, 1200.0]
    car_speed: [0.0, 1400.0]
    airborne_ball: 0.3
ends:
- {type: goal, truncates: false}
- {type: no_touch, truncates: true, seconds: 30.0}
- {type: timeout, truncates: true, seconds: 300.0}
success: {}
hitbox: [octane]
mutators: {gravity: 1.0, boost_consumption: 1.0, dodge_deadzone: 0.5, boost_strength: 1.0, boost_recharge: 0.0, boost_pads: true}
