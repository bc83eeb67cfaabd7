"""Reads and changes the Hadoop configuration that the program is given."""

import re
import shutil
from pathlib import Path
from xml.sax.saxutils import escape


def hadoop_setting(howdah, name):
    text = "".join(path.read_text() for path in Path(howdah.env["HADOOP_CONF_DIR"]).glob("*.xml"))
    return re.search(rf"<name>{name}</name>\s*<value>(.*?)</value>", text)[1]


def settings_xml(settings):
    entries = (
        f"<property><name>{name}</name><value>{escape(str(value))}</value></property>"
        for name, value in settings.items()
    )
    return f"<configuration>{''.join(entries)}</configuration>"


def add_hadoop_settings(howdah, settings):
    """Gives the program a copy of its Hadoop configuration, if any, with these on top."""
    folder = howdah.cwd.parent / "hadoop-conf"
    folder.mkdir(exist_ok=True)
    if (original := Path(howdah.env.get("HADOOP_CONF_DIR") or folder)) != folder:
        for path in original.glob("*-site.xml"):
            shutil.copy(path, folder)
    last = folder / "yarn-site.xml"
    earlier = last.read_text().partition("</configuration>")[0] if last.exists() else ""
    last.write_text(settings_xml(settings).replace("<configuration>", earlier or "<configuration>"))
    howdah.env["HADOOP_CONF_DIR"] = str(folder)
