format_version: 1
team_size: {1v1: 2.0, 2v0: 1.0}
tick_skip: 8
observation:
- {type: relative, padding: 4}
- type: default
  padding: 2
  pos_coef: [1.0, 2.0, 3.0e-09]
  lin_vel_coef: [0.0004347826086956522, 0.0004347826086956522, 0.0004347826086956522]
  ang_vel_coef: [0.3183098861837907, 0.3183098861837907, 0.3183098861837907]
  pad_timer_coef: 0.1
  boost_coef: 0.01
action: {type: continuous, gain: 2.0}
rewards:
  goal: {type: goal, weight: 1.0, zero_sum: true, team_spirit: 0.0}
  concede: {type: concede, weight: 1.0, zero_sum: true, team_spirit: 0.0}
  touch: {type: touch, weight: 1.0, zero_sum: true, team_spirit: 0.0}
  touch_strength: {type: touch_strength, weight: 1.0, zero_sum: true, team_spirit: 0.0, full_speed: 2300.0}
  goal_directed_touch: {type: goal_directed_touch, weight: 1.0, zero_sum: true, team_spirit: 0.0, full_speed: 2300.0}
  aerial_touch: {type: aerial_touch, weight: 1.0, zero_sum: true, team_spirit: 0.0, min_height: 200.0}
  speed_to_ball: {type: speed_to_ball, weight: 1.0, zero_sum: true, team_spirit: 0.0, allow_negative: true}
  face_ball: {type: face_ball, weight: 1.0, zero_sum: true, team_spirit: 0.0}
  ball_to_goal: {type: ball_to_goal, weight: 1.0, zero_sum: true, team_spirit: 0.0}
  in_air: {type: in_air, weight: 1.0, zero_sum: true, team_spirit: 0.0}
  boost_kept: {type: boost_kept, weight: 1.0, zero_sum: true, team_spirit: 0.0, exponent: 0.5}
  boost_pickup: {type: boost_pickup, weight: 1.0, zero_sum: true, team_spirit: 0.0, exponent: 0.5}
  demolition: {type: demolition, weight: 1.0, zero_sum: true, team_spirit: 0.0}
  shot: {type: shot, weight: 1.0, zero_sum: true, team_spirit: 0.0, seconds: 4.0}
  save: {type: save, weight: 1.0, zero_sum: true, team_spirit: 0.0, seconds: 4.0}
starts:
  kickoff: {type: kickoff, weight: 1.0}
  random:
    type: random
    weight: 1.0
    ball_speed: [0.0, 1200.0]
    car_speed: [0.0, 1400.0]
    airborne_ball: 0.3
  shot:
    type: shot
    weight: 1.0
    goal_distance: [1500.0, 3500.0]
    car_distance: [600.0, 1500.0]
  save:
    type: save
    weight: 1.0
    goal_distance: [2500.0, 4500.0]
    seconds: [1.6, 2.4]
    height: [100.0, 250.0]
  aerial:
    type: aerial
    weight: 1.0
    height: [500.0, 500.0]
    car_distance: [1000.0, 2000.0]
  states: {type: states, weight: 1.0, source: task.start6.npy}
ends:
- {type: goal, truncates: false}
- {type: first_touch, truncates: false}
- {type: ball_landed, truncates: false}
- {type: no_touch, truncates: false, seconds: 1.0}
success:
  save: {type: save, weight: 1.0, zero_sum: false, team_spirit: 0.0, seconds: 4.0}
hitbox: [merc, hybrid]
mutators: {gravity: 0.5, boost_consumption: 1.0, dodge_deadzone: 0.5, boost_strength: 1.0, boost_recharge: 0.0, boost_pads: false}
