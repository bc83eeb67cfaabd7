import pytest
from hosts import Hosts


@pytest.fixture
def on_hosts(howdah, build_dir, tmp_path):
    """Gives the manager of a cluster on loopback, to enter. `howdah` then runs `--on hosts`."""

    def manager(**options):
        howdah.program = build_dir / "tests/howdah-hosts"
        hosts = Hosts(howdah.program, tmp_path / "cluster", howdah.env, **options)
        howdah.env = hosts.env
        return hosts

    return manager
