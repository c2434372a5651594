"""Networks from settings, through all that a run does with one."""

import pytest

from rlgym_sb3 import load_agent
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.train import train
from tests.training.runs import SPY, latest, start, write

pytestmark = pytest.mark.usefixtures("brief_duels")

TRUNK = "policy_kwargs: {net_arch: {shared: [8], pi: [8], vf: [8]}, layer_norm: true}"
ATTENTION = "policy_kwargs: {net_arch: {shared: [8]}, residual: true, attention: {width: 8}}"
WITH_ENTITIES = "env_kwargs: {observation: [compact, entities, relative]}"


def weights_of(model):
    return {name: weight.clone() for name, weight in model.policy.state_dict().items()}


def test_a_warm_up_leaves_the_trunk_as_it_is(tmp_path, spy):
    models = spy(weights_of)
    start(tmp_path, TRUNK, f"callback: '{SPY}', precondition: true", warm_up_critic=64)
    before, after = models[0][1]
    changed = {name.rpartition(".")[0] for name in before if not before[name].equal(after[name])}
    assert changed == {"mlp_extractor.value_net.0", "mlp_extractor.value_net.1", "value_net"}


def test_attention_finds_a_tasks_entities_and_is_past_opponent_teacher_and_student(tmp_path, spy):
    models, settings = spy(weights_of), (ATTENTION, WITH_ENTITIES, f"callback: '{SPY}', normalize: true")
    run = start(tmp_path, *settings, "opponents: {past: 0.5}", algo="ppo_mask")
    model = models[0][0]
    entities, rows = model.policy.options.entities, model.get_vec_normalize_env().get_original_obs()
    found = rows[:, entities.columns().span].reshape(len(rows), entities.count, entities.width)
    assert entities.start > 0
    assert set(found[:, :, 0].flat) <= {0, 1}
    assert found[:, 0, 0].all()
    train(resume=run, n_timesteps=256)
    variances = latest(run).statistics()["var.observations."]
    assert variances[entities.columns().span] == pytest.approx(1)
    assert variances[0] != pytest.approx(1)

    [agent] = run.glob("*.agent")
    assert not (agent / "code").exists()
    with pytest.raises(UsageError, match="normalises observations of shape"):
        start(tmp_path, "env_kwargs: {observation: [compact, {entities: {padding: 2}}, relative]}", trained_agent=run)
    same = {"net_arch": {"shared": [8]}, "residual": True, "attention": {"width": 8}, "layer_norm": False}
    against_it = f"callback: '{SPY}', opponents: {{'{agent}': 1}}"
    start(tmp_path, WITH_ENTITIES, against_it, trained_agent=agent, policy_kwargs=same)
    assert all(
        weight.equal(models[-1][1][0][name]) for name, weight in load_agent(agent).policy.network.state_dict().items()
    )


def test_such_networks_teach_and_are_taught(tmp_path, spy):
    teacher = start(tmp_path, ATTENTION, WITH_ENTITIES)
    models = spy(weights_of)
    for flags in ({}, {"distill": teacher}):
        start(tmp_path, TRUNK, WITH_ENTITIES, f"callback: '{SPY}', distill_steps: 64", **flags)
    new, taught = (weights[0] for _, weights in models)
    assert not any(new[name].equal(taught[name]) for name in new)


@pytest.mark.parametrize(
    ("algo", "design", "message"),
    [
        ("a2c", "layer_norm: true", "layer_norm needs the algorithm ppo or ppo_mask"),
        ("ppo_lstm", "net_arch: {shared: [8], pi: [], vf: []}", "shared needs the algorithm ppo or ppo_mask"),
        ("ppo", "net_arch: {shared: [8], qf: []}", "one for each of ['pi', 'vf']"),
        ("ppo", "net_arch: {pi: [8]}", "one for each of ['pi', 'vf']"),
        ("dqn", "attention: true", "attention needs the algorithm ppo or ppo_mask"),
        ("ppo", "attention: true", "Add the part `entities`"),
        ("ppo", "attention: {heads: 5}", "multiple of the number of heads"),
        ("ppo", "layernorm: true", "Did you mean 'layer_norm'"),
        ("ppo", "net_arch: [1e6], residual: true", "Lower net_arch"),
    ],
)
def test_what_cannot_be_built_is_refused(tmp_path, refusal, algo, design, message):
    file = write(tmp_path, f"policy_kwargs: {{{design}}}", base="n_timesteps: 64, n_envs: 2, n_workers: 0")
    assert message in refusal("--algo", algo, "-conf", file, "-f", tmp_path)


def test_a_run_says_why_a_users_network_is_slower(tmp_path, capsys):
    extractor = "features_extractor_class: 'tests.algorithms.ppo.test_networks:Extractor'"
    start(tmp_path, f"policy_kwargs: {{{extractor}, features_extractor_kwargs: {{layer_class: Dropout}}}}")
    assert "draws random numbers" in capsys.readouterr().out
