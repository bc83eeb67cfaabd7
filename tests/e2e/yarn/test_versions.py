"""Hadoop's other releases and allocators. Every other test runs on 3.4 with the default one."""

import pytest
from hadoop_settings import add_hadoop_settings
from servers import Yarn, needs_s3, own_cluster
from support import wait_for

needs_java8 = pytest.mark.micromamba("Hadoop before 3.4")
VERSIONS = [*(pytest.param(v, marks=needs_java8) for v in ("2.10.2", "3.1.4", "3.3.6")), "3.5.0"]

TASK = """
    test $HOWDAH_ATTEMPT$HOWDAH_INDEX = 01 && exit 3
    test $HOWDAH_ATTEMPT = 0 && exec sleep 600
    cat words
"""


@pytest.mark.full
@pytest.mark.unsanitized
@pytest.mark.timeout(900)  # with the first download
@pytest.mark.parametrize("version", VERSIONS)
def test_gang_gets_its_code_and_restarts(howdah, version):
    howdah.write("task.sh", TASK)
    howdah.write("words", "one two\n")
    with own_cluster("yarn", version=version) as variables, Yarn(howdah, variables) as yarn:
        assert yarn.rest("info")["clusterInfo"]["hadoopVersion"] == version
        on_yarn = ("run", "--on", "yarn", "--pyenv", "none", "--code", ".", "--memory", "256m")
        result = howdah(*on_yarn, "-n", 2, "--restarts", 1, "--", "sh", "task.sh")
        assert sorted(result.stdout.splitlines()) == ["[worker-0] one two", "[worker-1] one two"]
        assert howdah.show()["attempts"] == 2
        (application,) = yarn.applications()
        # The client learns of the end before YARN does.
        wait_for(lambda: yarn.report(application["id"])["finalStatus"] == "SUCCEEDED", 90)
        refusal = howdah(*on_yarn, "--queue", "absent", "--", "true", status=2).stderr
        assert "absent" in refusal


@pytest.mark.full
@pytest.mark.unsanitized
def test_a_run_gets_containers_where_opportunistic_ones_are_enabled(howdah):
    settings = {"yarn.resourcemanager.opportunistic-container-allocation.enabled": "true"}
    with own_cluster("yarn", settings) as variables, Yarn(howdah, variables):
        flags = ("--pyenv", "none", "--memory", "256m", "--start-timeout", "2m")
        assert howdah("run", "--on", "yarn", *flags, "--", "echo", "up").stdout == "[worker-0] up\n"


@pytest.mark.full
@pytest.mark.unsanitized
@pytest.mark.timeout(900)
@needs_s3
def test_a_cluster_whose_default_filesystem_is_a_bucket(howdah, s3):
    settings = {
        "fs.s3a.endpoint": howdah.env["AWS_ENDPOINT_URL"],
        "fs.s3a.endpoint.region": howdah.env["AWS_REGION"],
        "fs.s3a.path.style.access": "true",
        "fs.s3a.access.key": howdah.env.pop("AWS_ACCESS_KEY_ID"),
        "fs.s3a.secret.key": howdah.env.pop("AWS_SECRET_ACCESS_KEY"),
        # The default list ends with the instance's metadata service.
        "fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
    }
    bucket = s3.root.replace("s3:", "s3a:")
    with own_cluster("yarn", settings, "3.3.6") as variables, Yarn(howdah, variables) as yarn:
        del howdah.env["HOWDAH_STORE"]
        add_hadoop_settings(howdah, {"fs.defaultFS": bucket})
        howdah("doctor", "--on", "yarn")
        flags = ("--on", "yarn", "--pyenv", "none", "--memory", "256m", "--start-timeout", "2m")
        for _ in ("sends the runtime", "finds it in a listing"):
            assert howdah("run", *flags, "--", "echo", "up").stdout == "[worker-0] up\n"
        assert howdah.show()["dir"].startswith(f"{bucket}/user/{yarn.user}/.howdah/runs/")
