"""Apart from the tests, so that workers load no torch."""

import time

from rlgym_sb3 import Task

SHORT = Task(starts={"random": 1}, rewards={"speed_to_ball": 1, "touch": 1}, ends=["goal", {"timeout": 0.3}])


def short_env(match_number):
    return SHORT.replace(ends=["goal", {"timeout": 0.2 + 0.07 * (match_number % 3)}]).to_rlgym()


def metrics(state, shared_info):
    return {"boost": {agent: car.boost_amount for agent, car in state.cars.items()}, "tick": state.tick_count}


def with_after_step(env, function):
    step, steps = env.step, []

    def counted_step(actions):
        steps.append(step(actions))
        function(len(steps))
        return steps[-1]

    env.step = counted_step
    return env


def waiting_env(folder, match_number):
    def after_step(count):
        (folder / f"{match_number}-{count}").touch()
        while (match_number, count) == (3, 1) and not (folder / "0-2").exists():
            time.sleep(0.01)

    return with_after_step(SHORT.to_rlgym(), after_step)


def failing_env(failing, match_number):
    return with_after_step(SHORT.to_rlgym(), lambda count: 1 / ((match_number, count) != (failing, 3)))


def gated_env(gate):
    def after_step(count):
        while count == 3 and not gate.exists():
            time.sleep(0.01)

    return with_after_step(SHORT.replace(ends=["goal"]).to_rlgym(), after_step)


def uneven_env(match_number):
    return SHORT.replace(tick_skip=(4, 8)[match_number]).to_rlgym()
