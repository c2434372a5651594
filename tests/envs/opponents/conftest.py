import pytest


@pytest.fixture(params=["native", "python"])
def back_end(request):
    return request.param
