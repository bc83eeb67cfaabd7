"""Hadoop's jars from Maven Central, its configuration files, and a script that runs its classes."""

import fcntl
import hashlib
import os
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from cluster import CACHE, Cluster, ClusterError

VERSION = os.environ.get("HOWDAH_DEV_HADOOP") or "3.4.2"
POM = Path(__file__).with_name("pom.xml")
# Small and quick to start, which matters more to the tests than speed once warm.
JAVA_OPTIONS = os.environ.get("HOWDAH_DEV_JAVA_OPTIONS") or (
    "-Xmx384m -XX:+UseSerialGC -XX:TieredStopAtLevel=1"
)
LOGGING = """\
log4j.rootLogger=WARN,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.target=System.err
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d %p %c{1}: %m%n
log4j.logger.org.apache.hadoop.util.NativeCodeLoader=ERROR
"""

Settings = Mapping[str, object]


def jars() -> Path:
    folder = CACHE / "hadoop" / f"{VERSION}-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            print(f"dev: fetching Hadoop {VERSION}", file=sys.stderr)
            draft = Path(f"{folder}.draft")
            maven = [
                *("mvn", "--quiet", "--batch-mode", f"--file={POM}"),
                f"-Dmaven.repo.local={CACHE / 'maven'}",
                f"-Dhadoop.version={VERSION}",
                "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies",
                *("-DincludeScope=runtime", f"-DoutputDirectory={draft}"),
            ]
            result = subprocess.run(maven, capture_output=True, text=True)
            if result.returncode != 0:
                raise ClusterError(f"Maven could not fetch Hadoop {VERSION}:\n{result.stdout}")
            draft.rename(folder)
    return folder


def write_settings(path: Path, settings: Settings) -> None:
    root = ElementTree.Element("configuration")
    for name, value in settings.items():
        entry = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(entry, "name").text = name
        ElementTree.SubElement(entry, "value").text = str(value)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def install(cluster: Cluster, files: Mapping[str, Settings]) -> Path:
    """Writes conf/ and returns the script: `hadoop [JAVA OPTION...] CLASS [ARG...]`."""
    conf = cluster.folder / "conf"
    conf.mkdir()
    for name, settings in files.items():
        write_settings(conf / name, settings)
    # The daemons insist on folders for their web pages, which the jars leave out.
    for pages in ("hdfs", "datanode", "static"):
        (conf / "webapps" / pages).mkdir(parents=True)
    (conf / "log4j.properties").write_text(LOGGING)
    # Debian's default is one that Hadoop supports; the first on PATH may be too new.
    default_java = Path("/usr/lib/jvm/default-java/bin/java")
    command = [
        str(default_java) if default_java.exists() else "java",
        *JAVA_OPTIONS.split(),
        "-XX:-UsePerfData",
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
        "-Djava.net.preferIPv4Stack=true",
        f"-Djava.io.tmpdir={cluster.folder}",
        f"-Djava.security.krb5.conf={cluster.folder / 'krb5.conf'}",
        *("-cp", f"{conf}:{jars()}/*"),
    ]
    script = cluster.folder / "hadoop"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    script.chmod(0o755)
    return script
