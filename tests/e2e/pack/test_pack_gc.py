import os
import time

from packing import layer_file, make_venv, obey_permissions, pack, run, stored_layers
from support import wait_for


def files(folder):
    return sorted(path for path in folder.rglob("*") if not path.is_dir())


def test_gc_frees_only_what_no_kept_environment_uses(howdah, venv, tmp_path):
    plain = pack(howdah, make_venv(tmp_path / "plain"))
    shared = stored_layers(howdah)
    reference = pack(howdah, venv)
    greeter = layer_file(howdah, reference, "greeter")
    before = files(howdah.store)
    howdah("gc")
    planned = howdah("gc", "--forget", reference, "--dry-run")
    assert files(howdah.store) == before
    assert str(greeter) in planned.stdout
    assert "would free" in planned.stderr
    howdah("gc", "--forget", reference)
    assert stored_layers(howdah) == shared
    howdah("unpack", plain, "env")
    assert "keeps no environment" in howdah("gc", "--forget", reference, status=2).stderr
    howdah("gc", "--forget-older-than", "1h")
    assert stored_layers(howdah) == shared
    howdah("gc", "--forget-older-than", "0")
    assert files(howdah.store) == []


def test_gc_frees_old_cache_entries_and_nothing_of_the_users(howdah, venv):
    reference = pack(howdah, venv)
    howdah("unpack", reference, "env")
    (mine := howdah.cache / "tmp/notes.txt").write_text("mine")
    before = files(howdah.cache)
    howdah("gc")
    howdah("gc", "--cache-older-than", "0", "--dry-run")
    assert files(howdah.cache) == before
    long_ago = time.time() - 31 * 24 * 3600
    for path in howdah.cache.glob("*/*"):
        os.utime(path, (long_ago, long_ago))
    howdah("gc", preexec_fn=obey_permissions)
    assert files(howdah.cache) == [howdah.cache / "lock", mine]
    assert run(howdah.cwd / "env/bin/greet").startswith("hello")


def test_gc_leaves_a_store_alone_while_a_client_packs_but_not_once_it_is_dead(
    howdah, venv, tmp_path
):
    pack(howdah, venv)
    before = stored_layers(howdah)
    os.mkfifo(howdah.cwd / "requirements.txt")
    client = howdah.start("pack", "requirements.txt")
    wait_for(lambda: list(howdah.store.glob("leases/pack.*")))
    everything = ["gc", "--forget-older-than", "0", "--cache-older-than", "0"]
    assert howdah(*everything).stderr.count("left alone") == 2
    assert stored_layers(howdah) == before
    client.kill()
    client.wait()
    howdah(*everything)
    assert files(howdah.store) == []


def test_a_client_waits_for_another_machines_gc_until_its_lease_runs_out(howdah, venv):
    (howdah.store / "leases").mkdir(parents=True)
    (lease := howdah.store / "leases/gc.elsewhere.1.abc").write_text('{"format": 1}')
    client = howdah.start("pack", venv)
    assert "waiting for a howdah gc" in client.stderr.readline()
    assert stored_layers(howdah) == set()
    os.utime(lease, (time.time() - 3600,) * 2)
    assert client.wait() == 0


def test_gc_removes_nothing_if_it_cannot_read_what_is_kept(howdah, venv):
    pack(howdah, venv)
    before = stored_layers(howdah)
    (manifest,) = howdah.store.glob("envs/*")
    manifest.write_text("{")
    assert "nothing was removed" in howdah("gc", status=125).stderr
    assert stored_layers(howdah) == before


def test_gc_frees_all_but_the_newest_runtime_once_no_run_is_under_way(howdah):
    old, new = (howdah.store / "runtimes" / (letter * 64) for letter in "ba")
    for folder in (old, new):
        folder.mkdir(parents=True)
        (folder / "howdah.tar").write_text("a runtime")
    os.utime(old, (1, 1))
    howdah("run", "--detach", "sleep", 600)
    howdah("gc")
    assert old.exists()
    howdah("stop", "last")
    assert str(old) in howdah("gc", "--dry-run").stdout
    assert old.exists()
    howdah("gc")
    assert list(old.parent.iterdir()) == [new]


def test_the_runtime_that_spark_was_sent_is_freed_from_the_cache(howdah):
    howdah("gc")
    (runtime := howdah.cache / "runtimes" / ("a" * 64)).mkdir()
    howdah("gc", "--cache-older-than", 0)
    assert not runtime.exists()
