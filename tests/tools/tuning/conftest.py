import pytest

from rlgym_sb3.tools.tuning import along_a_run, tuner
from rlgym_sb3.tools.tuning.jobs import Jobs


@pytest.fixture(scope="session")
def lasting_job():
    jobs = Jobs(1)
    close, jobs.close = jobs.close, lambda: None
    yield jobs
    close()


@pytest.fixture(autouse=True)
def one_job_for_all(lasting_job, monkeypatch, short_probe):
    """Loading torch takes most of a small study's time, so studies with one job share its process."""
    for module in (tuner, along_a_run):
        monkeypatch.setattr(module, "Jobs", lambda count: lasting_job if count == 1 else Jobs(count))
