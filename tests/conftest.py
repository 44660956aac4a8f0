import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", params=["numpy", "fused"])
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch", reason="PyTorch, the oracle, is not installed")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI sets RNNCORE_NO_SKIPS, so that a missing oracle or browser cannot pass unnoticed."""
    report = yield
    if report.skipped and os.environ.get("RNNCORE_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"Skipping is not allowed here. {report.longrepr[-1]}"
    return report
