format_version: 2
team_size: 1v0
tick_skip: 8
observation:
- {type: relative, padding: 0}
action: {type: lookup}
rewards:
  save: {type: save, weight: 3.0, zero_sum: false, team_spirit: 0.0, seconds: 4.0}
  concede: {type: concede, weight: -5.0, zero_sum: false, team_spirit: 0.0}
  touch: {type: touch, weight: 0.5, zero_sum: false, team_spirit: 0.0}
  speed_to_ball: {type: speed_to_ball, weight: 0.03, zero_sum: false, team_spirit: 0.0, allow_negative: true}
starts:
  save:
    type: save
    weight: 1.0
    goal_distance: [2500.0, 4500.0]
    seconds: [1.6, 2.4]
    height: [100.0, 250.0]
ends:
- {type: goal, truncates: false}
- {type: timeout, truncates: true, seconds: 5.0}
success:
  save: {type: save, weight: 1.0, zero_sum: false, team_spirit: 0.0, seconds: 4.0}
  concede: {type: concede, weight: -100.0, zero_sum: false, team_spirit: 0.0}
hitbox: [octane]
mutators: {gravity: 1.0, boost_consumption: 1.0, dodge_deadzone: 0.5, boost_strength: 1.0, boost_recharge: 0.0, boost_pads: true}
