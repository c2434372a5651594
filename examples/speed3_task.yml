# The task of speed3_task.py. What is left out is as in RLGym's quick start.
python_path: [..]
team_size: 1
rewards:
  goal: 10
  examples.speed3_task:near_ball: 0.1
  examples.speed3_task:behind_ball: 0.02
  examples.speed3_task:lifting_touch: 1
ends:
  - goal
  - no_touch: 30
