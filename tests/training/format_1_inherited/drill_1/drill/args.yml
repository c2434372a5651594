env_kwargs: {}
algo: ppo
env: drill.yml
seed: 0
conf_file: c.yml
trained_agent: parent
