import pytest

from benchmarks.scoreboard import Scoreboard
from fastml.bench import catalog
from fastml.bench.inputs import Source

SCOREBOARD = Scoreboard()


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="use a tenth of the rows")


def pytest_collection_modifyitems(config, items):
    """Make `-k sgd` mean that workload alone, and not `sgd_sparse` too."""
    name = config.option.keyword
    if name in catalog.WORKLOADS:
        others = [item for item in items if not item.name.endswith(f"[{name}]")]
        config.hook.pytest_deselected(items=others)
        items[:] = [item for item in items if item not in others]


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    if tables := str(SCOREBOARD):
        terminalreporter.section("targets")
        terminalreporter.write_line(tables)


@pytest.fixture
def scoreboard():
    return SCOREBOARD


@pytest.fixture
def load(request):
    """Gives a workload's real data, or skips the test and says how to get it."""
    source = Source(real=True, fraction=0.1 if request.config.getoption("quick") else 1)

    def load(workload):
        try:
            return workload.load(source)
        except FileNotFoundError as error:
            pytest.skip(str(error))

    return load
