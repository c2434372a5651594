import sys

import pytest

from rlgym_sb3.__main__ import main
from rlgym_sb3.tuning import session
from rlgym_sb3.tuning.jobs import Jobs


@pytest.fixture(scope="session")
def lasting_job():
    jobs = Jobs(1)
    close, jobs.close = jobs.close, lambda: None
    yield jobs
    close()


@pytest.fixture(autouse=True)
def one_job_for_all(lasting_job, monkeypatch, frugal):
    """Loading torch takes most of a small study's time, so studies with one job share its process."""
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(session, "Jobs", lambda count: lasting_job if count == 1 else Jobs(count))


@pytest.fixture
def refusal(capsys):
    """What the command says as it exits with status 2."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as raised:
            main(list(map(str, arguments)))
        assert raised.value.code == 2
        return capsys.readouterr().err

    return run
