"""The source of a hook from which to rewrite a reward class: the formula of the nearest built-in term."""

from rlgym_sb3.tasks.rewards import BoostSpent, Reward

_TOUCHED = "(state.cars.ball_touches > 0)"
_WRECKED = "state.cars.is_demoed & ~state.previous.cars.is_demoed"
_TO_BALL = """\
to_ball = state.ball.position[:, None] - state.cars.position  # (matches, cars, 3)
distance = np.linalg.norm(to_ball, axis=-1)  # (matches, cars)
"""
_TO_GOAL = """\
ball = state.mirrored.ball  # as each car sees it, attacking positive y: (matches, cars, 3)
to_goal = np.array([0, {target_y:g}, {target_z:g}]) - ball.position
to_goal /= np.linalg.norm(to_goal, axis=-1, keepdims=True)
"""
_KICK = (
    "kick = state.mirrored.ball.linear_velocity - state.previous.mirrored.ball.linear_velocity  # (matches, cars, 3)\n"
)
_TANKS = (
    "now, before = (np.clip(own.cars.boost_amount / 100, 0, 1) ** {exponent:g} for own in (state, state.previous))\n"
)
_SCORED = "scored = state.scoring_team[:, None] == state.cars.team_num\n"

# Each sets `earned`, of shape (matches, cars).
FORMULAS = {
    "goal": _SCORED + "earned = state.goal_scored[:, None] * np.where(scored, 1, {concede:g})",
    "concede": _SCORED + "earned = state.goal_scored[:, None] & ~scored",
    "episode_end": "earned = state.is_terminated",
    "touch": "earned = state.cars.ball_touches > 0",
    "touch_strength": _KICK
    + "strength = np.linalg.norm(kick, axis=-1)\n"
    + f"earned = {_TOUCHED} * (strength >= {{min_speed:g}}) * np.minimum(strength / {{full_speed:g}}, 1)",
    "touch_acceleration": "now = np.linalg.norm(state.ball.linear_velocity, axis=-1)\n"
    + "before = np.linalg.norm(state.previous.ball.linear_velocity, axis=-1)\n"
    + "gain = np.minimum(now / {full_speed:g}, 1) - np.minimum(before / {full_speed:g}, 1)  # (matches,)\n"
    + f"earned = {_TOUCHED} * np.maximum(gain, 0)[:, None]",
    "goal_directed_touch": _TO_GOAL.format(target_y=5120, target_z=321.3875)
    + _KICK
    + f"earned = {_TOUCHED} * np.clip(np.sum(kick * to_goal, axis=-1) / {{full_speed:g}}, -1, 1)",
    "aerial_touch": "height = state.ball.position[:, None, 2]  # (matches, 1)\n"
    + f"earned = ({_TOUCHED} & ~state.cars.on_ground & (height >= {{min_height:g}})) * height / 2044",
    "kickoff": "ball = state.previous.ball\n"
    + "is_central = (np.abs(ball.position) <= [400, 400, 96.25]).all(axis=-1)  # (matches,)\n"
    + "is_at_rest = np.linalg.norm(ball.linear_velocity[:, :2], axis=-1) < 1e-3\n"
    + f"earned = {_TOUCHED} & (is_central & is_at_rest)[:, None]",
    "ball_to_goal": _TO_GOAL + "earned = np.sum(ball.linear_velocity * to_goal, axis=-1) / 6000",
    "speed_to_ball": _TO_BALL + "earned = np.sum(state.cars.linear_velocity * to_ball, axis=-1) / distance / 2300",
    "face_ball": _TO_BALL + "earned = np.sum(state.cars.forward * to_ball, axis=-1) / distance",
    "speed": "earned = np.linalg.norm(state.cars.linear_velocity, axis=-1) / 2300",
    "in_air": "earned = ~state.cars.on_ground",
    "boost_kept": "earned = (state.cars.boost_amount / 100) ** {exponent:g}",
    "boost_pickup": _TANKS + "earned = np.maximum(now - before, 0)",
    "boost_spent": _TANKS + "earned = np.maximum(before - now, 0)",
    "demolition": f"wrecked, victim = {_WRECKED}, state.cars.bump_victim_id  # -1 for none\n"
    + "is_an_opponent = np.take_along_axis(state.cars.team_num, victim, axis=1) != state.cars.team_num\n"
    + "earned = (victim >= 0) & np.take_along_axis(wrecked, victim, axis=1) & is_an_opponent",
    "demolished": f"earned = {_WRECKED}",
}
_ANY_OTHER = (
    _TO_BALL + 'total = state.memory("total")  # (matches, cars), which lasts for an episode\nearned = 0 * distance'
)


def starting_hook(name: str, nearest: Reward | None) -> str:
    """A function called `name`, which needs NumPy as `np`."""
    if nearest is None or nearest.label() not in FORMULAS:
        lines, weight = _ANY_OTHER.splitlines(), 1.0
    else:
        settings, weight = vars(nearest), nearest.weight
        lines = FORMULAS[nearest.label()].format(**settings).splitlines()
        if settings.get("count_contacts"):
            lines = ["earned = state.cars.ball_touches"]
        if settings.get("allow_negative") is False:
            lines.append("earned = np.maximum(earned, 0)")
        if settings.get("while_demolished") is False:
            state = "state.previous" if isinstance(nearest, BoostSpent) else "state"
            lines.append(f"earned = earned * ~{state}.cars.is_demoed")
    return "\n    ".join([f"def {name}(state):", *lines, f"return {weight:.6g} * earned"])
