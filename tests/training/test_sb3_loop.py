import pytest
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import ConvertCallback

from rlgym_sb3.training.sb3_loop import prepare_to_learn, start_callback


@pytest.mark.parametrize(("algorithm", "settings"), [(PPO, {}), (DQN, {"buffer_size": 8})])
def test_a_callback_finds_the_variables_that_it_would_under_learn(algorithm, settings):
    model = algorithm("MlpPolicy", "CartPole-v1", **settings)
    stock, ours = ConvertCallback(None), ConvertCallback(None)
    model.learn(0, stock)
    start_callback(prepare_to_learn(model, 8, [ours]))
    assert ours.globals is stock.globals
    assert ours.locals.keys() >= stock.locals.keys()
