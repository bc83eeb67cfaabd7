"""howdah.filesystem on local disk, HDFS and S3."""

import errno
import gzip
import http.server
import multiprocessing
import os
import pickle
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from fsspec.tests import abstract
from howdah import UsageError, _server
from howdah.filesystem import resolve_filesystem_and_path
from servers import needs_s3, place_on
from support import wait_for

EVERYWHERE = ["local", "hdfs", pytest.param("s3", marks=needs_s3)]


def url_on(name, howdah, adopt):
    url = str(howdah.cwd / "files" if name == "local" else place_on(howdah, name))
    adopt()
    return url


@pytest.fixture(params=EVERYWHERE)
def url(request, howdah, adopt):
    return url_on(request.param, howdah, adopt)


@pytest.fixture
def on_hdfs(howdah, adopt):
    return resolve_filesystem_and_path(url_on("hdfs", howdah, adopt))


def servers():
    return [
        one
        for one in psutil.process_iter(["ppid", "cmdline"])
        if one.info["ppid"] == os.getpid() and (one.info["cmdline"] or [])[1:] == ["fs", "serve"]
    ]


@pytest.mark.unsanitized
class TestFsspecsOwnSuites(
    abstract.AbstractFixtures,
    abstract.AbstractCopyTests,
    abstract.AbstractGetTests,
    abstract.AbstractPutTests,
    abstract.AbstractOpenTests,
    abstract.AbstractPipeTests,
):
    @pytest.fixture(
        params=[
            "local",
            pytest.param("hdfs", marks=pytest.mark.full),
            pytest.param("s3", marks=[needs_s3, pytest.mark.full]),
        ]
    )
    def resolved(self, request, howdah, adopt):
        return resolve_filesystem_and_path(url_on(request.param, howdah, adopt))

    @pytest.fixture
    def fs(self, resolved):
        return resolved[0]

    @pytest.fixture
    def fs_path(self, resolved):
        resolved[0].mkdir(resolved[1])
        return resolved[1]


def test_names_and_whole_files(url, howdah):
    fs, top = resolve_filesystem_and_path(url)
    assert top.startswith("/") and url.endswith(top) and fs.base_fs is fs
    assert not fs.exists(top)
    fs.mkdir(f"{top}/a/b")
    fs.mkdir(f"{top}/a/b")
    odd = "é 100% #1 [x]?.txt"
    script = howdah.write("tool.sh", "true\n")
    script.chmod(0o761)
    fs.put(str(script), f"{top}/a/{odd}")
    assert fs.ls(f"{top}/a") == [f"{top}/a/b", f"{top}/a/{odd}"]
    assert fs.ls(f"{url}/a") == [f"{url}/a/b", f"{url}/a/{odd}"]
    assert howdah("fs", "cat", f"{url}/a/{odd}").stdout == "true\n"
    if not url.startswith("s3"):
        assert fs.info(f"{top}/a/{odd}")["mode"] == 0o761
        fs.chmod(f"{top}/a/{odd}", 0o640)
        assert int(str(howdah.json("fs", "stat", f"{url}/a/{odd}")["mode"]), 8) == 0o640
    fs.mv(f"{top}/a/{odd}", f"{top}/moved")
    fs.get(f"{top}/moved", "back")
    assert (howdah.cwd / "back").read_text() == "true\n"
    assert not fs.exists(f"{top}/moved/below")
    with pytest.raises(OSError) as refusal:
        fs.rm(top)
    assert refusal.value.errno == errno.ENOTEMPTY
    fs.close()
    assert not servers()
    fs.rm(top, recursive=True)
    assert not fs.exists(url)
    for missing in (fs.ls, fs.open, fs.rm, fs.info):
        with pytest.raises(FileNotFoundError, match="test-|files"):
            missing(top)


def test_a_move_loses_nothing(url):
    fs, top = resolve_filesystem_and_path(url)
    for name in ("a/f", "a/old/g", "b/a/h"):
        fs.pipe_file(f"{top}/{name}", name.encode())

    def content():
        return {name.removeprefix(f"{top}/"): fs.cat_file(name) for name in fs.find(top)}

    before = content()
    fs.mv(f"{top}/a/f", f"{top}/a")
    fs.mv(f"{top}/a/old", f"{top}/a/", recursive=True)
    with pytest.raises((OSError, UsageError)):
        fs.mv(f"{top}/a", f"{top}/a/old", recursive=True)
    with pytest.raises(UsageError, match="maxdepth"):
        fs.mv(f"{top}/a", f"{top}/c", recursive=True, maxdepth=1)
    assert content() == before
    fs.mv(f"{top}/a", f"{top}/b", recursive=True)
    fs.mv(f"{top}/b/a/[fh]", f"{top}/c")
    fs.mv(f"{top}/b/a/", f"{top}/c", recursive=True)
    assert content() == {"c/f": b"a/f", "c/h": b"b/a/h", "c/old/g": b"a/old/g"}


def test_removing_to_a_depth_follows_no_link(howdah, adopt):
    fs, top = resolve_filesystem_and_path(url_on("local", howdah, adopt))
    kept = howdah.write("kept/file", "")
    fs.pipe_file(f"{top}/in/deep", b"")
    os.symlink(kept.parent, f"{top}/link")
    with pytest.raises(OSError):
        fs.rm(top, recursive=True, maxdepth=1)
    fs.rm(top, recursive=True, maxdepth=2)
    assert kept.exists() and not fs.exists(top)


def test_each_spelling_of_a_url_is_one_place(on_hdfs, howdah):
    fs, top = on_hdfs
    local = howdah.cwd / "file"
    for url in (f"hdfs:{top}/file", f"file:{local}", f"file://localhost{local}"):
        found, path = resolve_filesystem_and_path(url)
        found.pipe_file(path, url.encode())
        assert found.cat_file(url) == howdah("fs", "cat", url, text=False).stdout == url.encode()
    assert fs.exists(f"{top}/file") and list(howdah.cwd.iterdir()) == [local]


def test_a_web_file_of_unknown_size_is_read_whole(howdah, adopt):
    class Unsized(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"content")

        do_HEAD = do_GET

    howdah.env["no_proxy"] = "*"
    adopt()
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Unsized) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        fs, path = resolve_filesystem_and_path(f"http://127.0.0.1:{server.server_port}/file")
        assert fs.cat_file(path) == b"content"
        server.shutdown()


def test_lines_text_and_appending(url):
    fs, top = resolve_filesystem_and_path(url)
    with fs.open(f"{top}/lines", "wb") as file:
        file.write(b"one\ntwo\r\n")
    with fs.open(f"{top}/lines", "a", encoding="utf-8") as file:
        file.write("três\nlast")
    lines = [b"one\n", b"two\r\n", "três\n".encode(), b"last"]
    with fs.open(f"{top}/lines") as file:
        assert list(file) == lines
        for hint, count in ((None, 4), (1, 1), (3, 1), (4, 2), (9, 3), (99, 4)):
            file.seek(0)
            assert file.readlines(hint) == lines[:count]
        file.seek(-6, os.SEEK_END)
        assert (file.readline(), file.readline(2), file.read()) == (b"s\n", b"la", b"st")
    with fs.open(f"{top}/z.gz", "wt", compression="infer") as file:
        file.write("squeezed")
    assert gzip.decompress(fs.cat_file(f"{top}/z.gz")) == b"squeezed"


def test_any_mix_of_seeks_and_reads_gives_the_right_bytes(url):
    rng = random.Random(7)
    content = rng.randbytes(3_000_000)
    fs, top = resolve_filesystem_and_path(url)
    fs.pipe_file(f"{top}/data", content)
    with fs.open(f"{top}/data") as file:
        at = 0
        for _ in range(80):
            if rng.random() < 0.4:
                at = file.seek(rng.randrange(len(content) + 100_000))
            size = rng.choice([0, 1, 100, 70_000, 262_144, 900_000, -1])
            expected = content[at:] if size < 0 else content[at : at + size]
            assert file.read(size) == expected
            at += len(expected)
            assert file.tell() == at


def test_a_column_takes_one_request_and_little_more_than_its_bytes(on_hdfs, monkeypatch):
    content = random.Random(1).randbytes(3_000_000)
    fs, top = on_hdfs
    fs.pipe_file(f"{top}/data", content)
    lengths, request = [], _server.request

    def counted(*args, **options):
        lengths.append(options["length"])
        return request(*args, **options)

    with fs.open(f"{top}/data") as file:
        monkeypatch.setattr(_server, "request", counted)
        for start in 2_000_000, 100:
            file.seek(start)
            assert file.read(530_000) == content[start : start + 530_000]
    assert len(lengths) == 2 and max(lengths) < 600_000


@pytest.mark.parametrize("mode", ["wb", "w"])
def test_a_write_that_raises_leaves_the_old_file(on_hdfs, mode):
    fs, top = on_hdfs
    fs.pipe_file(f"{top}/file", b"old")
    with pytest.raises(KeyError), fs.open(f"{top}/file", mode) as file:
        file.write("new" * 1_000_000)
        raise KeyError
    assert fs.cat_file(f"{top}/file") == b"old"


def test_a_transaction_publishes_at_its_end(on_hdfs):
    fs, top = on_hdfs
    with fs.transaction:
        with fs.open(f"{top}/file", "wb") as file:
            file.write(b"new")
        assert not fs.exists(f"{top}/file")
    assert fs.cat_file(f"{top}/file") == b"new"


def test_an_open_file_never_mixes_two_versions(on_hdfs):
    fs, top = on_hdfs
    fs.pipe_file(f"{top}/file", b"a" * 1_000_000)
    with fs.open(f"{top}/file") as file:
        assert file.read(1) == b"a"
        fs.pipe_file(f"{top}/file", b"b" * 1_000_000)
        with pytest.raises(OSError, match="replaced while it was being read"):
            file.read()


def test_threads_forks_and_pickles_share_a_filesystem(on_hdfs):
    fs, top = on_hdfs
    fs.pipe({f"{top}/{i}": str(i).encode() * 99_999 for i in range(4)})
    unfinished = fs.open(f"{top}/unfinished", "wb")
    unfinished.write(b"once")

    def check(i):
        for _ in range(3):
            assert fs.cat_file(f"{top}/{i}") == str(i).encode() * 99_999

    def in_child(i):
        unfinished.close()
        check(i)

    children = [
        multiprocessing.get_context("fork").Process(target=in_child, args=[i]) for i in (0, 1)
    ]
    for child in children:
        child.start()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(4)))
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0]
    assert not fs.exists(f"{top}/unfinished")
    unfinished.close()
    assert pickle.loads(pickle.dumps(fs)).cat_file(f"{top}/unfinished") == b"once"


def test_the_child_process_outlives_signals_and_is_replaced_if_killed(on_hdfs):
    fs, top = on_hdfs
    fs.mkdir(top)
    [server] = servers()
    server.send_signal(signal.SIGTERM)
    assert fs.exists(top) and servers() == [server]
    server.kill()
    wait_for(lambda: server.status() == psutil.STATUS_ZOMBIE and server.num_threads() == 1)
    assert fs.exists(top)


def test_a_server_that_is_away_is_not_a_missing_file(howdah, hdfs, proxy, adopt):
    fs, top = resolve_filesystem_and_path(str(hdfs.behind(proxy)))
    howdah.env["HOWDAH_FS_TIMEOUT"] = "200ms"
    adopt()
    proxy.go_away()
    with pytest.raises(OSError, match="looking up webhdfs://"):
        fs.exists(top)


def test_a_url_under_another_root_leads_where_it_says(on_hdfs, howdah):
    fs, top = on_hdfs
    fs.pipe_file(f"{top}/file", b"remote")
    local, _ = resolve_filesystem_and_path(howdah.cwd)
    assert local.cat_file(f"hdfs://{top}/file") == b"remote"
    assert not local.exists(f"{top}/file")
    with pytest.raises(UsageError, match="is relative"):
        fs.rm(top.lstrip("/"), recursive=True)
    with pytest.raises(UsageError, match="empty"):
        resolve_filesystem_and_path("")


@needs_s3
def test_options_of_s3fs_are_honoured_or_refused(howdah, s3, adopt):
    names = {"key": "AWS_ACCESS_KEY_ID", "secret": "AWS_SECRET_ACCESS_KEY"}
    keys = {option: howdah.env.pop(name) for option, name in names.items()}
    endpoint = {"endpoint_url": howdah.env["AWS_ENDPOINT_URL"]}
    adopt()
    fs, top = resolve_filesystem_and_path(str(s3), use_ssl=False, client_kwargs=endpoint, **keys)
    fs.pipe_file(f"{top}/file", b"signed")
    with pytest.raises(PermissionError):
        resolve_filesystem_and_path(str(s3))[0].cat_file(f"{top}/file")
    with pytest.raises(UsageError, match="unknown option of a filesystem: kee"):
        resolve_filesystem_and_path(str(s3), kee="x")
