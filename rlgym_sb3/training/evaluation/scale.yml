# Written by `python -m benchmarks.rating_scale --add`.
format_version: 1
players:
  random: {rating: -33.0, sigma: 11.0}
  idle: {rating: 0.0, sigma: 0.0}
  striker: {rating: 25.0, sigma: 11.0}
  chaser: {rating: 35.0, sigma: 11.0}
  nexto@12: {rating: 110.0, sigma: 11.0}
  nexto@8: {rating: 371.0, sigma: 14.0}
  ppo/Soccar1v1-v0-10M: {rating: 533.0, sigma: 16.0, steps: 10059776}
  nexto@6: {rating: 618.0, sigma: 17.0}
  sweeper: {rating: 680.0, sigma: 17.0}
  ppo/Soccar1v1-v0-50M: {rating: 747.0, sigma: 17.0, steps: 50036736}
  nexto@5: {rating: 783.0, sigma: 18.0}
  ppo/Soccar1v1-v0-120M: {rating: 848.0, sigma: 19.0, steps: 120029184}
  ppo/Soccar1v1-v0: {rating: 932.0, sigma: 20.0, steps: 300077056}
  element: {rating: 934.0, sigma: 20.0}
  nexto@4: {rating: 936.0, sigma: 19.0}
  necto: {rating: 1049.0, sigma: 20.0}
  nexto@3: {rating: 1112.0, sigma: 20.0}
  nexto@2: {rating: 1255.0, sigma: 21.0}
  ppo/Soccar1v1-v1: {rating: 1315.0, sigma: 9.0, steps: 1000109056}
  nexto: {rating: 1501.0, sigma: 23.0}
