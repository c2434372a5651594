format_version: 1
players:
  idle: {rating: 0, sigma: 0}
  striker: {rating: 130, sigma: 10}
  sweeper: {rating: 480, sigma: 10}
  ppo/Soccar1v1-v0-10M: {rating: 400, sigma: 10, steps: 10059776}
  ppo/Soccar1v1-v0-50M: {rating: 620, sigma: 10, steps: 50036736}
  ppo/Soccar1v1-v0-120M: {rating: 720, sigma: 10, steps: 120029184}
  ppo/Soccar1v1-v0: {rating: 820, sigma: 10, steps: 300077056}
