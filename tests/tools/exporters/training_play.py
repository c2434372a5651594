"""An episode of a task's own env, tick by tick, for the stand-in server to show to a bot."""

import numpy as np
from sb3_contrib import MaskablePPO

from rlgym_sb3 import drop_ins
from tests.agents.envs import TABLE
from tests.timing import AGENTS, TickByTick, Timed, motion_of
from tests.tools.exporters.game import Play, Tick


def training_episode(model, most_steps):
    """The model's best actions in its env of one 1v1 match.

    The ticks within each step are played again by hand, and must lead to the env's state. So it stops at a
    demolition, after which each of the two would draw its own place to respawn.
    """
    env, actions = model.env, {}
    observations, [task] = env.reset(), env.get_attr("task", 0)
    table = np.array(task.action.table or TABLE)
    player = Timed(lambda agent, *_: table[actions[agent]], task.tick_skip, task.action_delay)
    engine = drop_ins.RocketSimEngine(rlbot_delay=False)
    by_hand = TickByTick(engine, env.get_attr("state", 0)[0], dict.fromkeys(AGENTS, player))
    played = Play([Tick(by_hand.state, dict(by_hand.acting), {})] * (1 if task.action_delay else 2), [])
    for _ in range(most_steps):
        masks = {"action_masks": env.action_masks()} if isinstance(model, MaskablePPO) else {}
        chosen = model.predict(observations, deterministic=True, **masks)[0]
        actions.update(zip(AGENTS, chosen, strict=True))
        seen, (observations, _, dones, _) = observations, env.step(chosen)
        [state] = env.get_attr("state", 0)
        if dones.any() or any(car.is_demoed for car in state.cars.values()):
            break
        played.observations.append(seen)
        played.ticks.extend(Tick(by_hand.play(1), dict(by_hand.acting), {}) for _ in range(task.tick_skip))
        np.testing.assert_allclose(motion_of(by_hand.state), motion_of(state), atol=0.02)
    return played
