"""The command line itself, on local files."""

import contextlib
import os
import pty

import pytest
from fs_support import MIB, fails, files_in, make_files


def test_copies_go_inside_a_directory_or_take_the_new_name(howdah):
    make_files(howdah.cwd, {"a": b"a", "tree/b": b"b"})
    (howdah.cwd / "out").mkdir()
    howdah("fs", "put", "a", "tree/", "out")
    howdah("fs", "put", "a", "out/new/")
    howdah("fs", "put", "tree/.", "out/new")
    howdah("fs", "get", "tree", "out/renamed")
    expected = {"a": b"a", "tree/b": b"b", "new/a": b"a", "new/b": b"b", "renamed/b": b"b"}
    assert files_in(howdah.cwd / "out") == expected


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["put", "a", "tree/a", "out/"], "one would replace the other"),
        (["put", "a", "tree", "out"], "end it with a slash"),
        (["put", "tree", "a/"], "directory"),
        (["put", "-", "tree"], "whole URL"),
        (["put", "-", "a", "out/"], "only source"),
        (["put", "-j", "0", "a", "out"], "--jobs"),
        (["put", "hdfs:///a", "out"], "not on this machine"),
        (["get", "a", "s3://bucket/a"], "not on this machine"),
        (["cat", "--offset", "-1", "a"], "--offset"),
        (["cat", ""], "the path is empty"),
        (["ls", "hfds:///a"], 'did you mean "hdfs"'),
        (["ls", "file://host/a"], "three slashes"),
        (["chmod", "999", "a"], "not a mode"),
        (["rm", "/"], "root of its filesystem"),
        (["rm", "file:///tmp/.."], "root of its filesystem"),
        (["rm", "-r", "tree/."], "own name"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(howdah, args, words):
    files = {"a": b"a", "tree/a": b"other"}
    make_files(howdah.cwd, files)
    result = howdah("fs", *args, status=None)
    assert result.returncode in (2, 125) and words in result.stderr
    assert files_in(howdah.cwd) == files


def test_links_are_followed_and_what_has_no_content_is_left_out(howdah):
    tree = howdah.cwd / "tree"
    make_files(howdah.cwd, {"tree/file": b"1", "outside/inner": b"2"})
    for name, target in {"to file": "file", "to dir": "../outside", "broken": "nowhere"}.items():
        (tree / name).symlink_to(target)
    os.mkfifo(tree / "pipe")
    warnings = howdah("fs", "put", "tree", "out").stderr
    assert files_in(howdah.cwd / "out") == {"file": b"1", "to file": b"1", "to dir/inner": b"2"}
    assert "tree/broken" in warnings and "tree/pipe" in warnings
    (tree / "loop").symlink_to("..")
    assert "link to a directory that holds it" in fails(howdah, "put", "tree", "again", status=2)
    assert not (howdah.cwd / "again").exists()


def test_a_link_is_not_moved_over_its_own_file(howdah):
    make_files(howdah.cwd, {"step-9.pt": b"weights"})
    (howdah.cwd / "latest.pt").symlink_to("step-9.pt")
    assert "file that it leads to" in fails(howdah, "mv", "latest.pt", "step-9.pt")
    howdah("fs", "mv", "latest.pt", "best.pt")
    assert files_in(howdah.cwd) == {"step-9.pt": b"weights", "best.pt": b"weights"}


def test_input_that_is_not_a_whole_plain_file(howdah):
    make_files(howdah.cwd, {"file": b"header\nrest"})
    with open(howdah.cwd / "file", "rb", buffering=0) as partly_read:
        partly_read.readline()
        howdah("fs", "put", "-", "rest", stdin=partly_read)
    howdah("fs", "put", "/proc/sys/kernel/ostype", ".")
    assert files_in(howdah.cwd) == {"file": b"header\nrest", "rest": b"rest", "ostype": b"Linux\n"}


def test_a_pipe_is_written_to_and_not_replaced(howdah):
    make_files(howdah.cwd, {"file": b"content"})
    os.mkfifo(howdah.cwd / "pipe")
    writer = howdah.start("fs", "get", "file", "pipe")
    assert (howdah.cwd / "pipe").read_bytes() == b"content"
    assert writer.wait(60) == 0 and (howdah.cwd / "pipe").is_fifo()


def test_a_reader_that_has_had_enough_is_no_error_to_print(howdah):
    make_files(howdah.cwd, {"file": bytes(MIB)})
    reader = howdah.start("fs", "cat", "file")
    reader.stdout.close()
    assert reader.stderr.read() == "" and reader.wait(60) != 0


def test_a_full_disk_is_reported(howdah):
    make_files(howdah.cwd, {"file": b"content"})
    with open("/dev/full", "w") as full:
        assert "No space left" in fails(howdah, "cat", "file", stdout=full)


def test_a_name_cannot_drive_the_terminal(howdah):
    make_files(howdah.cwd, {"a\x1b]0;title\x07b": b""})
    assert "\x1b" not in howdah("fs", "ls").stdout
    assert howdah.json("fs", "ls")[0]["name"] == "a\x1b]0;title\x07b"


def test_progress_shows_on_a_terminal_and_only_there(howdah, hdfs, proxy):
    make_files(howdah.cwd, {"a": bytes(MIB), "b": bytes(MIB)})
    place = hdfs.behind(proxy)
    # The waits between the tries make it last long enough to be drawn.
    proxy.inject("op=CREATE", status=503, times=4)
    assert howdah("fs", "put", "-j1", "a", "b", f"{place}/").stderr == ""
    proxy.inject("op=CREATE", status=503, times=4)
    screen, terminal = pty.openpty()
    howdah("fs", "put", "-j1", "a", "b", place, stderr=terminal, env={"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    assert shown.startswith(b"\rput [") and b"% " in shown and b" of 2" in shown
    assert shown.endswith(b"\r\x1b[K")


def test_local_files_load_no_heavy_library(howdah):
    make_files(howdah.cwd, {"file": b"content"})
    loaded = howdah("fs", "put", "file", "copy", env={"LD_DEBUG": "files"}).stderr
    assert "libc.so" in loaded
    assert not any(name in loaded for name in ("libcurl", "libcrypto", "libexpat"))
