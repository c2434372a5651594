format_version: 2
team_size: 1v0
tick_skip: 8
observation:
- {type: relative, padding: 0}
action: {type: lookup}
rewards:
  touch: {type: touch, weight: 10.0, zero_sum: false, team_spirit: 0.0}
  speed_to_ball: {type: speed_to_ball, weight: 0.1, zero_sum: false, team_spirit: 0.0, allow_negative: true}
starts:
  random:
    type: random
    weight: 1.0
    ball_speed: [0.0, 500.0]
    car_speed: [0.0, 1400.0]
    airborne_ball: 0.0
ends:
- {type: first_touch, truncates: false}
- {type: timeout, truncates: true, seconds: 8.0}
success:
  touch: {type: touch, weight: 1.0, zero_sum: false, team_spirit: 0.0}
hitbox: [octane]
mutators: {gravity: 1.0, boost_consumption: 1.0, dodge_deadzone: 0.5, boost_strength: 1.0, boost_recharge: 0.0, boost_pads: true}
