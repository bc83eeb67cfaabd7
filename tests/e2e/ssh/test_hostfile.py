"""--hosts and --hostfile, as a dry run reads them. No host is contacted."""

import pytest

DRY = ["run", "--on", "ssh", "--dry-run", "--pyenv", "none", "--code", "none"]


def hosts_in(howdah, *flags):
    return howdah.json(*DRY, *flags, "true")["hosts"]


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        (b"worker-1 slots=4\nworker-2 slots=4\n", "worker-1:4,worker-2:4"),
        (b"\xef\xbb\xbf# ours\r\n\r\n a\tslots = 2 # fast\r\nb\r\n", "a:2,b"),
        (b"a slots=2\rb slots=3", "a:2,b:3"),
        (b"a\na\nb slots=2\nb\n", "a:2,b:3"),
        (b"a slots=2 max_slots=8\nb max-slots=4\nc slots=0\n", "a:2,b:4"),
        (b"me@a port=2222 slots=2\nb username=you\n", "ssh://me@a:2222:2,you@b"),
        (b"fd00::1 slots=2\nssh://[fd00::2]:22\n", "[fd00::1]:2,ssh://[fd00::2]:22"),
    ],
)
def test_a_hostfile_gives_hosts_that_can_be_given_again(howdah, text, hosts):
    (howdah.cwd / "hostfile").write_bytes(text)
    assert hosts_in(howdah, "--hostfile", "hostfile") == hosts
    assert hosts_in(howdah, "--hosts", hosts) == hosts


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"a\r\nb:4\r\n", 'line 2: the number after "b:" could mean slots or a port'),
        (b"a slots=many\n", "line 1: slots"),
        (b"a b c\n", '"b" is not one of slots=N'),
        (b"-oProxyCommand=true\n", "is not the name of a host"),
        (b"a;b\n", "is not the name of a host"),
        (b"me@a\nyou@a\n", "two different users"),
        ("a\n".encode("utf-16"), "save it as UTF-8"),
        (b"# none\n", "names no host"),
        pytest.param(b"".join(b"h%d\n" % i for i in range(200000)), "more than 20000", id="many"),
    ],
)
def test_a_hostfile_that_is_not_one_is_refused(howdah, text, words):
    (howdah.cwd / "hostfile").write_bytes(text)
    assert words in howdah(*DRY, "--hostfile", "hostfile", "true", status=2).stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "add --hosts A,B,C or --hostfile FILE"),
        (["--hostfile", "absent"], "absent"),
        (["--hosts", "a", "--hostfile", "b"], "both --hosts and --hostfile"),
        (["--hosts", "a:8,b:4", "-n", 2, "--procs", 8], "room for 1 of the 2 tasks"),
        (["--hosts", "a:1,b:1", "-n", 2, "--spares", 1], "no room for the spares"),
        (["--hosts", "a", "--ssh-option", "-v"], "not one of ssh's settings"),
    ],
)
def test_a_job_that_could_never_start_is_refused(howdah, flags, words):
    assert words in howdah(*DRY, *flags, "true", status=2).stderr


def test_a_flag_comes_before_the_job_file(howdah):
    howdah.write("hostfile", "b slots=2\n")
    howdah.write("job.yaml", "hosts: a\n")
    assert hosts_in(howdah, "-f", "job.yaml", "--hostfile", "hostfile") == "b:2"
