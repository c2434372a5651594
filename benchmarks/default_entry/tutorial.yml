# The env of RLGym's "Training an Agent" tutorial, in 1v1, as `rlgym-sb3 convert benchmarks.conversion:tutorial_env` reads it.
team_size: 1
observation:
  type: default
  padding: 0
  pos_coef: [0.000244140625, 0.00016666666666666666, 0.0004892367906066536]
  ang_vel_coef: 0.18181818181818182
rewards:
  in_air: {weight: 0.002, while_demolished: true}
  speed_to_ball: {weight: 0.01, allow_negative: false, while_demolished: true}
  ball_to_goal: {weight: 0.1, allow_negative: false, target_y: 6000, target_z: 0}
  goal: 10
starts: kickoff
ends: [goal, {no_touch: 30}, {timeout: 300}]
