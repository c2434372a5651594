from rlgym_sb3.__main__ import main
from rlgym_sb3.common.installation import shipped_folder
from rlgym_sb3.tasks.registry import TASKS
from rlgym_sb3.tools.zoo.card import names_in
from rlgym_sb3.training.algorithms import ALGORITHMS


def first_words(capsys, *kinds):
    main(["list", *kinds])
    return [line.split()[0] for line in capsys.readouterr().out.splitlines() if line.strip()]


def test_it_lists_every_name_that_the_commands_take(capsys):
    names = {*TASKS, *ALGORITHMS, *names_in(shipped_folder("zoo")), "sweeper", "boost_pickup", "compact", "no_touch"}
    assert names <= set(first_words(capsys))


def test_it_lists_one_kind(capsys, refused):
    assert first_words(capsys, "algorithms") == ["algorithm", *ALGORITHMS]
    assert "Did you mean 'agents'" in refused("list", "agent")
