format_version: 2
team_size: 1v0
tick_skip: 8
observation:
- {type: relative, padding: 0}
action: {type: lookup}
rewards:
  aerial_touch: {type: aerial_touch, weight: 40.0, zero_sum: false, team_spirit: 0.0, min_height: 350.0}
  speed_to_ball: {type: speed_to_ball, weight: 0.1, zero_sum: false, team_spirit: 0.0, allow_negative: true}
  in_air: {type: in_air, weight: 0.02, zero_sum: false, team_spirit: 0.0}
starts:
  aerial:
    type: aerial
    weight: 1.0
    height: [600.0, 1200.0]
    car_distance: [1000.0, 2000.0]
ends:
- {type: first_touch, truncates: false}
- {type: ball_landed, truncates: false}
- {type: timeout, truncates: true, seconds: 5.0}
success:
  aerial_touch: {type: aerial_touch, weight: 1.0, zero_sum: false, team_spirit: 0.0, min_height: 350.0}
hitbox: [octane]
mutators: {gravity: 1.0, boost_consumption: 1.0, dodge_deadzone: 0.5, boost_strength: 1.0, boost_recharge: 0.0, boost_pads: true}
