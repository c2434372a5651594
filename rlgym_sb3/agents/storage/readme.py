"""The page that says what an agent is."""

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.components.from_task import TaskComponents
from rlgym_sb3.agents.public_bots.pack import BOTS


def page_of(agent: Agent, has_code: bool) -> str:
    safety = (
        "It brings Python, in `code/`, which runs on another machine only with `trust=True`."
        if has_code
        else "Loading it runs no code."
    )
    return (
        f"# An rlgym_sb3 agent\n\n{design_table(agent)}\n"
        f"Give this folder to `rlgym_sb3.load_agent` or to `rlgym-sb3 evaluate`. {safety}\n"
    )


def licence_of(agent: Agent) -> str:
    """Empty unless it is a public bot's student."""
    teacher = agent.training_spec.public_teacher
    return f"It learned from {BOTS[teacher].students_terms()}" if teacher else ""


def design_table(agent: Agent) -> str:
    game, policy = agent.training_spec.game, agent.policy
    facts = {"algorithm": agent.algo, "steps": f"{agent.steps:,}"}
    if agent.training_spec.gymnasium_id:
        facts["env"] = agent.training_spec.gymnasium_id
    if game is not None:
        facts |= {"teams": ", ".join(game.rules.team_sizes), "ticks a decision": str(game.tick_skip)}
        if departures := game.rules.departures():
            facts["rules"] = ", ".join(departures)
        if isinstance(game.components, TaskComponents):
            facts["observation"] = ", ".join(part.label() for part in game.components.observation)
            facts["action parser"] = game.components.action.label()
        else:
            facts["observation and action parser"] = "its trainer's own"
    facts["inputs"] = ", ".join(stage.type.replace("_", " ") for stage in policy.stages) or "as observed"
    facts["weights"] = f"{sum(weight.numel() for weight in policy.network.parameters()):,}"
    sampled = "sampled" if policy.temperature == 1 else f"sampled at a temperature of {policy.temperature:g}"
    facts["actions"] = (sampled if policy.really_samples else "deterministic") + ", masked" * policy.is_masked
    if licence := licence_of(agent):
        facts["licence"] = licence
    return "| | |\n| --- | --- |\n" + "".join(f"| {name} | {value} |\n" for name, value in facts.items())
