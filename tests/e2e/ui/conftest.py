import pytest
from pages import Server


@pytest.fixture
def serve(howdah):
    """Starts `howdah ui`, and at the end checks that Ctrl-C stops it cleanly."""
    servers = []

    def start(*args, **options):
        servers.append(Server(howdah, *args, **options))
        return servers[-1]

    yield start
    assert [server.stop() for server in servers] == [0] * len(servers)
