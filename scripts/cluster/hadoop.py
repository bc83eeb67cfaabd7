"""Hadoop's jars from Maven Central, its configuration files, and a script that runs its classes."""

import fcntl
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from cluster import CACHE, ROOT, Cluster, ClusterError

VERSION = os.environ.get("HOWDAH_DEV_HADOOP") or "3.4.2"
RELEASE = tuple(map(int, VERSION.split(".")[:2]))
HAS_HTTPFS = (3, 3) <= RELEASE < (3, 5)
PACE = os.environ.get("HOWDAH_DEV_PACE") or "quick"
OVERRIDES: dict[str, str] = {
    name: value if isinstance(value, str) else json.dumps(value)
    for name, value in json.loads(os.environ.get("HOWDAH_DEV_SETTINGS") or "{}").items()
}
# Where a setting belongs, by the first of these that its name starts with.
FILE_OF = {
    "yarn.scheduler.capacity.": "capacity-scheduler.xml",
    "yarn.resource-types": "resource-types.xml",
    "yarn.nodemanager.resource-type.": "node-resources.xml",
    "yarn.": "yarn-site.xml",
    "hadoop.kms.": "kms-site.xml",
    "dfs.": "hdfs-site.xml",
    "": "core-site.xml",
}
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
Files = dict[str, Settings]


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
                *(["--activate-profiles=httpfs"] if HAS_HTTPFS else []),
                *(["--activate-profiles=extras"] if RELEASE == (3, 4) else []),
                *(["--activate-profiles=s3a"] if RELEASE == (3, 3) else []),
                "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies",
                # Hadoop 2's WebHDFS needs the older ASM, whose classes have the same names.
                *(["-DexcludeGroupIds=org.ow2.asm"] if RELEASE < (3, 0) else []),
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


def merged(*all_files: Files | None) -> Files:
    result: Files = {}
    for files in all_files:
        for name, settings in (files or {}).items():
            result[name] = {**result.get(name, {}), **settings}
    return result


def overridden(files: Files) -> Files:
    result = {name: dict(settings) for name, settings in files.items()}
    for key, value in OVERRIDES.items():
        home = next(name for start, name in FILE_OF.items() if key.startswith(start))
        for name in [name for name in files if key in files[name]] or [home]:
            result.setdefault(name, {})[key] = value
    return dict(result)


def java() -> Path:
    if RELEASE < (3, 4):
        tools = subprocess.run([ROOT / "dev", "tools", "java8"], stdout=subprocess.PIPE, text=True)
        if tools.returncode != 0:
            raise ClusterError(f"Hadoop {VERSION} needs Java 8, which could not be installed")
        return Path(tools.stdout.strip(), "bin/java")
    # Debian's default is one that Hadoop supports; the first on PATH may be too new.
    return Path(
        shutil.which("/usr/lib/jvm/default-java/bin/java") or shutil.which("java") or "java"
    )


def node_variables(cluster: Cluster) -> dict[str, str]:
    """Lays the jars out as Hadoop's distribution does, for programs that run in containers."""
    home = cluster.folder / "hadoop-home"
    (home / "share/hadoop/common").mkdir(parents=True)
    (home / "share/hadoop/common/lib").symlink_to(jars())
    homes = {"HADOOP_HOME": home, "HADOOP_COMMON_HOME": home}
    return {k: str(v) for k, v in (homes | {"JAVA_HOME": java().resolve().parents[1]}).items()}


def install(cluster: Cluster, files: Files) -> Path:
    """Writes conf/ and returns the script: `hadoop [JAVA OPTION...] CLASS [ARG...]`."""
    conf = cluster.folder / "conf"
    conf.mkdir()
    for name, settings in overridden(files).items():
        write_settings(conf / name, settings)
    # The daemons insist on folders for their web pages, which the jars leave out.
    for pages in ("hdfs", "datanode", "router", "static"):
        (conf / "webapps" / pages).mkdir(parents=True)
    (conf / "log4j.properties").write_text(LOGGING)
    command = [
        str(java()),
        *JAVA_OPTIONS.split(),
        "-XX:-UsePerfData",
        *(["--add-opens=java.base/java.lang=ALL-UNNAMED"] if RELEASE >= (3, 4) else []),
        "-Djava.net.preferIPv4Stack=true",
        f"-Djava.io.tmpdir={cluster.folder}",
        f"-Djava.security.krb5.conf={cluster.folder / 'krb5.conf'}",
        *("-cp", f"{conf}:{jars()}/*"),
    ]
    script = cluster.folder / "hadoop"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    script.chmod(0o755)
    return script
