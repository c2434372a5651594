from tests.learners.conftest import one_torch_thread  # noqa: F401
