"""hops' operations on a project's files, on HDFS and on local disk."""

import importlib
import json
import sys
from pathlib import Path

import pytest
from howdah import UsageError
from howdah.hops import hdfs as project


@pytest.fixture(params=["hdfs", "local"], autouse=True)
def top(request, howdah, adopt):
    place = request.getfixturevalue("hdfs") if request.param == "hdfs" else howdah.cwd.parent / "p"
    howdah.env["HOWDAH_PROJECT_DIR"] = str(place)
    adopt()
    project.dump("one", "Resources/a.txt")
    project.mkdir("Logs")
    return str(place)


def test_paths_start_in_the_project(top):
    assert project.ls("Resources/") == project.ls("/Resources") == [f"{top}/Resources/a.txt"]
    assert project.glob("Resources/*.txt") == project.glob("*.txt", True) == project.ls("Resources")
    assert project.ls("Resources", recursive=True) == [f"{top}/Resources", f"{top}/Resources/a.txt"]
    assert project.load(project.abs_path("Resources/a.txt")) == b"one"
    assert project.isdir("Logs/") and not project.isfile("Logs") and not project.exists("/tmp")
    with project.open_file("Resources/a.txt", flags="at") as file:
        file.write(" two")
    with project.open_file(project.project_path() + "Resources/a.txt") as file:
        assert file.read() == b"one two"


@pytest.mark.parametrize("mode", [700, 0o700, "700"])
def test_a_mode_may_be_written_as_for_the_shell(top, mode):
    project.chmod("Resources/a.txt", mode)
    assert project.get().info(f"{top}/Resources/a.txt")["mode"] == 0o700


def test_copies_and_moves_replace_only_what_they_are_told_to(top):
    project.dump("kept", "Logs/other")
    project.cp("Resources/a.txt", "Logs/")
    project.dump("two", "Resources/a.txt")
    for call in (project.cp, project.move):
        with pytest.raises(FileExistsError):
            call("Resources/a.txt", "Logs")
        with pytest.raises(UsageError, match="overlap"):
            call("Logs", "Logs/inner")
    project.cp("Resources/a.txt", "Logs", overwrite=True)
    assert (project.load("Logs/a.txt"), project.load("Logs/other")) == (b"two", b"kept")
    project.move("Logs/other", "Logs/renamed")
    project.cp("Logs", "Resources", overwrite=True)
    project.rmr("Logs")
    assert project.ls("", recursive=True)[1:] == [
        f"{top}/Resources{name}" for name in ("", "/a.txt", "/renamed")
    ]
    for whole in ("", "/", "Resources/..", ".."):
        with pytest.raises(UsageError, match="whole project"):
            project.rmr(whole)
    with pytest.raises(FileNotFoundError):
        project.delete("Logs")


def test_folders_travel_both_ways(howdah):
    howdah.write("data/[part]/0", "old")
    project.copy_to_hdfs("data", "Resources")
    with pytest.raises(FileExistsError):
        project.copy_to_hdfs("data", "Resources")
    howdah.write("data/[part]/0", "newer")
    project.copy_to_hdfs("data/", "Resources", overwrite=True)
    own = howdah.write("here/data/own", "")
    copy = Path(project.copy_to_local("Resources/data", "here"))
    assert copy == own.parent and own.exists() and (copy / "[part]/0").read_text() == "newer"
    project.copy_to_local("Resources/data", "here", overwrite=True)
    assert [path.name for path in copy.iterdir()] == ["[part]"]
    assert Path(project.copy_to_local("Resources/a.txt")).read_text() == "one"


def test_a_module_of_the_project_is_imported_and_reloaded():
    for version in (1, 2):
        project.dump(f"VERSION = {version}", "Resources/recipe.py")
        project.add_module("Resources/recipe.py")
        assert version == importlib.import_module("recipe").VERSION
    del sys.modules["recipe"]


@pytest.mark.wide
def test_a_notebook_of_the_project_is_imported_where_there_is_nbconvert(python):
    cell = {"cell_type": "code", "metadata": {}, "execution_count": 1, "outputs": []}
    cells = [cell | {"source": "GREETING = 'grüß dich'"}]
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    project.dump(json.dumps(notebook), "Resources/shared.ipynb")
    script = """
        from howdah.hops import hdfs
        assert hdfs.add_module("Resources/shared.ipynb").endswith("shared.py")
        import shared
        print(shared.GREETING)
    """
    assert python("jupyter", script).stdout == "grüß dich\n"
    assert "pip install nbconvert" in python(None, script, status=1).stderr
