format_version: 1
team_size: 3
tick_skip: 8
observation:
- {type: compact, others: 1, symmetric: true}
action: {type: lookup}
rewards:
  goal: {type: goal, weight: 10.0, zero_sum: false, team_spirit: 0.0}
  touch: {type: touch, weight: 0.0, zero_sum: false, team_spirit: 0.0}
  goal_directed_touch: {type: goal_directed_touch, weight: 1.0, zero_sum: true, team_spirit: 0.0, full_speed: 2300.0}
  speed_to_ball: {type: speed_to_ball, weight: 0.0, zero_sum: false, team_spirit: 0.0, allow_negative: true}
  face_ball: {type: face_ball, weight: 0.0, zero_sum: false, team_spirit: 0.0}
  ball_to_goal: {type: ball_to_goal, weight: 0.05, zero_sum: false, team_spirit: 0.0}
  boost_pickup: {type: boost_pickup, weight: 1.0, zero_sum: true, team_spirit: 0.0, exponent: 0.5}
  boost_kept: {type: boost_kept, weight: 0.035, zero_sum: true, team_spirit: 0.0, exponent: 0.5}
starts:
  kickoff: {type: kickoff, weight: 0.5, shift: 300.0}
  random:
    type: random
    weight: 0.5
    ball_speed: [0.0, 1200.0]
    car_speed: [0.0, 1400.0]
    airborne_ball: 0.3
ends:
- {type: goal, truncates: false}
- {type: timeout, truncates: true, seconds: 16.0}
success: {}
hitbox: [octane]
mutators: {gravity: 1.0, boost_consumption: 1.0, dodge_deadzone: 0.5, boost_strength: 1.0, boost_recharge: 0.0, boost_pads: true}
