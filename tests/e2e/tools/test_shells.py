"""Completions in the real shells, and the manual page."""

import os
import re
import subprocess

import pytest
from support import tools

CASES = {
    "sw": ["sweep"],
    "fs ch": ["chmod"],
    "run --resta": ["--restarts"],
    "run -n 2 --on s": ["slurm", "spark", "ssh"],
    "run --framework x": ["xgboost"],
    "run train.py --resta": [],
    "compl": ["completions"],
}


def in_shell(howdah, shell, script):
    env = howdah.env | {"PATH": f"{howdah.program.parent}:{os.environ['PATH']}"}
    env["HOME"] = str(howdah.cwd)
    return subprocess.check_output([shell, "-c", script], env=env, cwd=howdah.cwd, text=True)


def test_bash_completes(howdah):
    for line, expected in CASES.items():
        script = f"""
            source <(howdah completions bash)
            COMP_WORDS=(howdah {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            $(complete -p howdah | cut -d' ' -f5); echo "${{COMPREPLY[@]}}"
        """
        assert sorted(in_shell(howdah, "bash", script).split()) == expected


@pytest.mark.full
def test_fish_completes(howdah):
    for line, expected in CASES.items():
        script = f"howdah completions fish | source; complete -C 'howdah {line}'"
        assert in_shell(howdah, tools("shells") / "bin/fish", script).split() == expected


@pytest.mark.full
@pytest.mark.parametrize("setup", ["compinit -u; source _howdah", "fpath+=$PWD; compinit -u"])
def test_zsh_completes(howdah, setup):
    zsh = tools("shells") / "bin/zsh"
    howdah.write("_howdah", howdah("completions", "zsh").stdout)
    howdah.write("setup", f"autoload compinit; {setup}; howdah_is=ready")
    script = f"""
        zmodload zsh/zpty; zpty shell {zsh} -fi
        zpty -w shell 'path+=$PWD; source ./setup; echo $howdah_is'; zpty -r shell seen '*ready*'
        zpty -w shell $'howdah run --framew\\txg\\t\\C-aecho typed$?: '
        zpty -r shell seen '*typed0:*'$'\\n'; echo $seen
    """
    assert "typed0: howdah run --framework xgboost" in in_shell(howdah, zsh, "bindkey -e;" + script)


def test_an_unknown_shell_is_refused(howdah):
    assert "bash" in howdah("completions", "bsh", status=2).stderr


def test_the_manual_page_has_every_command_and_is_sound_roff(howdah):
    page = howdah("man").stdout
    groff = ["groff", "-man", "-Tutf8", "-ww", "-rLL=250n", "-P-cbou"]
    shown = subprocess.run(groff, input=page, capture_output=True, text=True, check=True)
    assert shown.stderr == ""
    for command in howdah("complete", "--", "").stdout.split():
        assert f"howdah {command}" in shown.stdout
    for flag in re.findall(r"^ +(?:-\w, )?(--[\w-]+)", howdah("run", "--help").stdout, re.M):
        assert flag in shown.stdout
