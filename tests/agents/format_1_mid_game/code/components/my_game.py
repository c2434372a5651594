"""An observation that is the score and the clock."""

import numpy as np
from rlgym.api import ObsBuilder


class ScoreObs(ObsBuilder):
    def get_obs_space(self, agent):
        return "real", 3

    def reset(self, agents, initial_state, shared_info):
        pass

    def build_obs(self, agents, state, shared_info):
        board = shared_info["scoreboard"]
        return dict.fromkeys(agents, np.array([board.blue_score, board.orange_score, board.game_timer_seconds]))
