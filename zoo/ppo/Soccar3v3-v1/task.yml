format_version: 2
team_size: 3
tick_skip: 8
observation:
- {type: compact, others: 1, symmetric: true, reflects_other_parts: true}
- {type: details}
- {type: further_cars, padding: 3}
action: {type: lookup}
rewards:
  goal: {type: goal, weight: 10.0, zero_sum: false, team_spirit: 0.7}
  touch: {type: touch, weight: 0.0, zero_sum: false, team_spirit: 0.7}
  goal_directed_touch: {type: goal_directed_touch, weight: 0.5, zero_sum: true, team_spirit: 0.7, full_speed: 2300.0}
  speed_to_ball: {type: speed_to_ball, weight: 0.0, zero_sum: false, team_spirit: 0.7, allow_negative: true}
  face_ball: {type: face_ball, weight: 0.0, zero_sum: false, team_spirit: 0.7}
  ball_to_goal: {type: ball_to_goal, weight: 0.02, zero_sum: false, team_spirit: 0.7}
  boost_pickup: {type: boost_pickup, weight: 0.7, zero_sum: true, team_spirit: 0.7, exponent: 0.5}
  boost_kept: {type: boost_kept, weight: 0.018, zero_sum: true, team_spirit: 0.7, exponent: 0.5}
  aerial_touch: {type: aerial_touch, weight: 1.0, zero_sum: true, team_spirit: 0.7, min_height: 200.0}
  demolition: {type: demolition, weight: 0.5, zero_sum: true, team_spirit: 0.7}
  kickoff: {type: kickoff, weight: 1.5, zero_sum: true, team_spirit: 0.7}
starts:
  kickoff: {type: kickoff, weight: 0.1, shift: 300.0}
  exact_kickoff: {type: kickoff, weight: 0.2, shift: 0.0}
  random:
    type: random
    weight: 0.58
    ball_speed: [0.0, 1200.0]
    car_speed: [0.0, 1400.0]
    airborne_ball: 0.3
  aerial:
    type: aerial
    weight: 0.04
    height: [600.0, 1200.0]
    car_distance: [1000.0, 2000.0]
  save:
    type: save
    weight: 0.04
    goal_distance: [2500.0, 4500.0]
    seconds: [1.6, 2.4]
    height: [100.0, 250.0]
  wall:
    type: wall
    weight: 0.04
    ball_speed: [300.0, 1000.0]
    car_speed: [700.0, 1500.0]
    car_distance: [400.0, 1200.0]
    others_on_walls: 0.5
ends:
- {type: goal, truncates: false}
- {type: timeout, truncates: true, seconds: 30.0}
success: {}
hitbox: [octane]
mutators: {gravity: 1.0, boost_consumption: 1.0, dodge_deadzone: 0.5, boost_strength: 1.0, boost_recharge: 0.0, boost_pads: true}
