format_version: 1
team_size: 1
tick_skip: 8
observation:
- {type: compact, others: 0, symmetric: true}
- type: default
  padding: 1
  pos_coef: [0.0004347826086956522, 0.0004347826086956522, 0.0004347826086956522]
  lin_vel_coef: [0.0004347826086956522, 0.0004347826086956522, 0.0004347826086956522]
  ang_vel_coef: [0.3183098861837907, 0.3183098861837907, 0.3183098861837907]
  pad_timer_coef: 0.1
  boost_coef: 0.01
action: {type: lookup}
rewards:
  goal: {type: goal, weight: 10.0, zero_sum: false, team_spirit: 0.0}
  touch: {type: touch, weight: 0.1, zero_sum: false, team_spirit: 0.0}
starts:
  kickoff: {type: kickoff, weight: 1.0, shift: 0.0}
ends:
- {type: goal, truncates: false}
- {type: no_touch, truncates: true, seconds: 30.0}
- {type: timeout, truncates: true, seconds: 300.0}
success: {}
hitbox: [octane]
mutators: {gravity: 1.0, boost_consumption: 1.0, dodge_deadzone: 0.5, boost_strength: 1.0, boost_recharge: 0.0, boost_pads: true}
