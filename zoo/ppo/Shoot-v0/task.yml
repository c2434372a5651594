format_version: 2
team_size: 1v0
tick_skip: 8
observation:
- {type: relative, padding: 0}
action: {type: lookup}
rewards:
  goal: {type: goal, weight: 10.0, zero_sum: false, team_spirit: 0.0}
  goal_directed_touch: {type: goal_directed_touch, weight: 2.0, zero_sum: false, team_spirit: 0.0, full_speed: 2300.0}
  speed_to_ball: {type: speed_to_ball, weight: 0.03, zero_sum: false, team_spirit: 0.0, allow_negative: true}
starts:
  shot:
    type: shot
    weight: 1.0
    goal_distance: [1500.0, 3500.0]
    car_distance: [600.0, 1500.0]
ends:
- {type: goal, truncates: false}
- {type: timeout, truncates: true, seconds: 6.0}
success:
  goal: {type: goal, weight: 1.0, zero_sum: false, team_spirit: 0.0}
hitbox: [octane]
mutators: {gravity: 1.0, boost_consumption: 1.0, dodge_deadzone: 0.5, boost_strength: 1.0, boost_recharge: 0.0, boost_pads: true}
