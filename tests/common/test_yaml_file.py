import datetime
import math
import re
import subprocess
import sys
import time

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from rlgym_sb3.__main__ import main
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.expressions import read_expression
from rlgym_sb3.common.yaml_file import Dumper, format_value, parse_yaml, read_yaml
from rlgym_sb3.tools.cli.flags import as_arguments


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("yaml") / "settings.yml"


def in_file(file, text, head=""):
    file.write_text(f"{head}entry:\n  x: {text}\n  y: 1\n", "utf-8")
    return read_yaml(file)["entry"]["x"]


def in_flag(text):
    return as_arguments({"env_kwargs": [f"x:{text}"]})["env_kwargs"]["x"]


MEANINGS = {
    "1e6": 1e6,
    "!!float 1e6": 1e6,
    "-.5": -0.5,
    "1_000": 1000,
    "0x10": 16,
    ".inf": math.inf,
    "True": True,
    "off": False,
    "None": None,
    "null": None,
    "'None'": "None",
    '"010"': "010",
    "lin_3e-4": "lin_3e-4",
    "2026-12-30": "2026-12-30",
    "2026-01-05 10:30:00": "2026-01-05 10:30:00",
    "1.2.3": "1.2.3",
    "a,b": "a,b",
    r"C:\Program Files (x86)\new": r"C:\Program Files (x86)\new",
    "nn.ReLU": "nn.ReLU",
    "2**63-1": 2**63 - 1,
    "1-1e-3": 0.999,
    "12 - 3": 9,
    "1/4": 0.25,
    "2*(3+4)": 14,
    "[256,256]": [256, 256],
    "[1,0.5, 2]": [1, 0.5, 2],
    "[2**8, None, 'a,b']": [256, None, "a,b"],
    "[256] * 2  ": [256, 256],
    "[(1,2),(3,4)]": [[1, 2], [3, 4]],
    "[dict(pi=[8], vf=[9])]": [{"pi": [8], "vf": [9]}],
    "dict(net_arch=[256]*3)": {"net_arch": [256] * 3},
    "dict(a={'b': ')'},\n    c=1e-05)": {"a": {"b": ")"}, "c": 1e-5},
    "{'norm_obs':True,'sizes':[4]*2}": {"norm_obs": True, "sizes": [4, 4]},
    "\"{'norm_obs': True}\"": "{'norm_obs': True}",
    "{0:0.9,1e6:0.99}": {0: 0.9, 1e6: 0.99},
    "{goal, hooks.py:mine: 1}": {"goal": None, "hooks.py:mine": 1},
}


@pytest.mark.parametrize(("text", "value"), MEANINGS.items())
def test_a_value_means_the_same_in_a_file_and_in_a_flag(file, text, value):
    assert repr(in_file(file, text)) == repr(in_flag(text)) == repr(value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[1,024, 512]", "1,024 is ambiguous. Write a number without commas"),
        ("[1,000]", "1,000 is ambiguous"),
        ("[1,500, 512]", "1,500 is ambiguous"),
        ("[0,5, 0,25]", "0,5 is ambiguous"),
        ("dict(net_arch=[1,000])", "1,000 is ambiguous"),
        ("dict(day=2026-12-30)", "2026-12-30 is ambiguous"),
        ("{touch: 0,5}", "0,5 is ambiguous"),
        ("{1,500: 0.1}", "the key 1 has no value. Write a number without commas"),
        ("010", "010 is ambiguous. Write a number without leading zeros"),
        ("-09", "-09 is ambiguous"),
        ("!!int 010", "010 is ambiguous"),
        ("2*010", "010 is ambiguous"),
        ("1:30", "1:30 is ambiguous. Write a time or a ratio as one number"),
        ("50,000", "50,000 is ambiguous"),
        ("0,5", "0,5 is ambiguous"),
        ("3,0e-4", "3,0e-4 is ambiguous"),
        ("1 000 000", "as in 1000000 or 1_000_000"),
        ("1.000.000", "as in 1000000 or 1_000_000"),
        ("3-5", "with spaces around its signs"),
        ("12/30/2026", "If it is text, put it in quotes"),
        ("{past:0.2}", "write 'past: 0.2'"),
        ("{1e3: 1, 1000: 2}", "the key 1000 is repeated"),
        ("{<<: {a: 1}, <<: {b: 2}}", "the key '<<' is repeated"),
        ("open('x')", "is code"),
        ("('a\\", "cannot read"),
        ("!!bool 3", "'3' is no bool"),
    ],
)
def test_a_value_with_two_meanings_is_refused_in_both(file, text, message):
    with pytest.raises(UsageError, match=rf"(?s)settings.yml(?=.*line 2).*{re.escape(message)}"):
        in_file(file, text)
    with pytest.raises(UsageError, match=f"in the flags: x: .*{re.escape(message)}"):
        in_flag(text)


def test_a_setting_in_a_string_of_python_is_checked_too():
    with pytest.raises(ValueError, match="1,500 is ambiguous"):
        read_expression("dict(net_arch=[1,500, 512])")


def test_a_numeric_flag_follows_the_rule(capsys):
    with pytest.raises(SystemExit):
        main(["train", "--seed", "010"])
    assert "010 is ambiguous" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["#fff", "run #2", "&secret", "|", "1\nother: 2"])
def test_a_flag_loses_no_text_to_yamls_markup(text):
    with pytest.raises(UsageError, match="put it in quotes"):
        in_flag(text)


def test_a_no_break_space_from_a_web_page_is_named(file):
    file.write_text("team_size:\xa02\nrewards: {goal: 1}\n", "utf-8")
    with pytest.raises(UsageError, match="no-break space"):
        read_yaml(file)


PIECES = [*"0011259.,,:-+*/_e ()[]{}'a=", ", ", ": ", "000", "None", "no", "dict(", "2026-12-30", "0x", "<<", "~"]
TYPED = st.lists(st.sampled_from(PIECES), min_size=1, max_size=7).map("".join)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=6) | TYPED,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TYPED | st.integers(), inner, max_size=3),
    max_leaves=6,
)


def outcome(read, *arguments):
    try:
        return repr(read(*arguments))
    except UsageError:
        return "refused"


@settings(max_examples=400, derandomize=True, deadline=None)
@given(TYPED.filter(str.strip))
def test_a_flag_and_a_file_agree_on_anything(file, text):
    assert outcome(in_flag, text) == outcome(in_file, file, text)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(DATA, st.sampled_from([None, False, True]))
def test_what_is_written_reads_back_the_same(file, value, style):
    text = yaml.dump({"x": value}, Dumper=Dumper, default_flow_style=style, sort_keys=False, width=20)
    file.write_text(text, "utf-8")
    for content in (read_yaml(file), parse_yaml(text), yaml.safe_load(text), {"x": in_flag(format_value(value))}):
        assert repr(content) == repr({"x": value})


def test_what_format_1_stored_reads_as_it_was_written(file):
    texts = ["None", "08", "2*3", "50,000", "3-5", "-.5", "dict(a=1)", "(a note"]
    stored = "".join(f"- {text}\n" for text in texts) + "- 2026-12-30\n- 1.0e-05\n"
    expected = {"x": [*texts, datetime.date(2026, 12, 30), 1e-5]}
    file.write_text(f"x:\n{stored}")
    assert read_yaml(file, is_format_1=True) == parse_yaml(f"x:\n{stored}") == expected
    file.write_text(f"format_version: 1\nx:\n{stored}")
    assert read_yaml(file) == {"format_version": 1, **expected}
    file.write_text(yaml.dump(expected, Dumper=Dumper))
    assert read_yaml(file) == expected


def chain(first, link, length):
    return "[" + ", ".join([f"&a0 {first}", *(f"&a{n + 1} {link.replace('@', f'*a{n}')}" for n in range(length))]) + "]"


BOMB = chain("[x, x]", "[@, @, @, @, @, @, @, @, @]", 11)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param(BOMB, "more than the limit of 50,000 values", id="lists"),
        pytest.param(chain("{k: 1}", "{<<: [@, @, @]}", 25), "more than the limit", id="merge keys"),
        pytest.param(chain("x" * 20_000, "[@, @, @]", 4), "more than the limit", id="long text"),
        pytest.param(chain("[0]*100", "[@, @, @]", 6), "more than the limit", id="aliases of an expression"),
        pytest.param("[" + "[0]*100, " * 600 + "]", "more than the limit", id="expressions"),
        pytest.param(chain("[]", "[@]", 100), "nested more than 64 deep", id="deep aliases"),
        ("&a [*a]", "inside its own anchor"),
        ("&a {<<: *a}", "inside its own anchor"),
        ("([[0]*100]*100)", "is no number"),
        ("9**9**9", "cannot read"),
        ("1e300*1e300", "too large"),
    ],
)
def test_expansion_is_limited_for_every_reader(file, text, message):
    started = time.process_time()
    with pytest.raises(UsageError, match=message):
        in_file(file, text)
    assert time.process_time() - started < 1
    with pytest.raises(UsageError, match=message):
        in_flag(text)
    if "*a" in text and "*100" not in text:
        with pytest.raises(UsageError, match=message):
            parse_yaml(text)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")
@pytest.mark.parametrize("flag", ["--conf-file", "--env"])
def test_a_command_refuses_it_within_a_gigabyte_and_before_torch(file, flag):
    file.write_text(f"default: {{n_timesteps: 512, wandb: {{tags: {BOMB}}}}}")
    program = (
        "import atexit, resource, sys; resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9)); "
        "atexit.register(lambda: print('torch' in sys.modules)); from rlgym_sb3.__main__ import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", program, "train", flag, file], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (2, "False")
    assert "line 1: aliases and expressions expand" in done.stderr
