"""Servers that stand in for the active NameNode: routers, and observers."""

import pytest
from fs_support import MIB, fails, load, names, noise, save
from hadoop_settings import add_hadoop_settings
from servers import Place, own_cluster, place_on, run_class

pytestmark = pytest.mark.full


@pytest.mark.parametrize("protocol", ["RPC", "WebHDFS"])
def test_a_router_leads_each_path_to_its_subcluster(howdah, protocol):
    plain = place_on(howdah, "hdfs-router")
    plain = plain if protocol == "RPC" else plain.at(howdah.env["HOWDAH_TEST_WEBHDFS"])
    mounted = plain.under("/mounted")
    first, second = howdah.env["HOWDAH_TEST_SUBCLUSTERS"].split(",")
    content = noise(3 * MIB)
    for place, behind in [(plain, first + plain.path), (mounted, f"{second}/behind{plain.path}")]:
        save(howdah, place / "file", b"old")
        save(howdah, place / "file", content)
        howdah("fs", "mv", place / "file", place / "folder/moved")
        assert load(howdah, f"{behind}/folder/moved") == content
        assert load(howdah, place / "folder/moved", "--offset", MIB) == content[MIB:]
        folders = [f"{index:03}" for index in range(150)]
        howdah("fs", "mkdir", *(place / name for name in folders))
        assert names(howdah, place) == [*folders, "folder"]
    assert "mounted" in names(howdah, f"{plain.root}/")
    fails(howdah, "mv", mounted / "folder/moved", plain / "crossed")
    add_hadoop_settings(howdah, {"fs.trash.interval": 60})
    (kept,) = howdah.json("fs", "rm", "-r", mounted / "folder")["trash"]
    assert load(howdah, f"{kept}/moved") == content
    howdah("fs", "rm", "-r", "--skip-trash", plain, mounted)
    fails(howdah, "ls", mounted)


def test_a_runs_record_can_be_behind_a_router(howdah):
    store = place_on(howdah, "hdfs-router").under("/mounted")
    howdah("run", "--store", store, "--", "echo", "hello")
    assert howdah("logs", "--store", store).stdout == "[worker-0] hello\n"


def test_an_observer_that_lags_is_never_believed(howdah):
    with own_cluster("hdfs-ha", {"dfs.ha.tail-edits.period": "1h"}) as variables:
        howdah.env |= variables
        run_class(variables, "hdfs.tools.DFSHAAdmin", "-transitionToObserver", "nn1")
        place = Place(howdah, "hdfs://herd")
        save(howdah, place / "lease", b"fresh")
        # A client asks nn1 first, which has not heard of the file.
        for root in ("hdfs://herd", "webhdfs://herd"):
            assert load(howdah, place.at(root) / "lease") == b"fresh"
            assert names(howdah, place.at(root)) == ["lease"]
