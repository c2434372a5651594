default: {n_timesteps: 64, n_envs: 2, n_steps: 16, batch_size: 32, n_epochs: 1, policy_kwargs: {net_arch: [2]}, keep_last: 1, eval_freq: 0}
