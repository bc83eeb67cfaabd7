"""TensorFlowOnSpark's helpers, which need no Spark. A script stands in for nvidia-smi."""

import os
import socket

import howdah
import psutil
import pytest
from howdah.tensorflowonspark import gpu_info, util


def install(path, script):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture(autouse=True)
def alone(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {"PATH": f"{tmp_path}/bin"})


@pytest.fixture
def gpus(tmp_path):
    """Five, of which the second is busy."""
    listing = 'for i in 0 1 2 3 4; do echo "$i, GPU-u$i"; done'
    script = f"case $1 in *compute-apps=gpu_uuid) echo GPU-u1;; *gpu=index,uuid) {listing};; esac"
    install(tmp_path / "bin/nvidia-smi", script)


def devices(*args):
    util.single_node_env(*args)
    return os.environ["CUDA_VISIBLE_DEVICES"]


def test_without_gpus_all_are_hidden():
    assert not gpu_info.is_gpu_available()
    assert devices() == ""


def test_workers_of_one_host_get_different_free_gpus(gpus):
    assert gpu_info.is_gpu_available()
    assert [devices(2, 0), devices(2, 1), devices(0)] == ["0,2", "3,4", ""]
    nodes = ["node1:1", "node10:1", "node1:2"]
    assert [devices(1, index, nodes) for index in range(3)] == ["0", "0", "2"]
    assert sorted(gpu_info.get_gpus(4, format=gpu_info.AS_LIST)) == ["0", "2", "3", "4"]


def test_too_few_free_gpus_raise_after_three_tries(gpus, monkeypatch):
    pauses = []
    monkeypatch.setattr(gpu_info.time, "sleep", pauses.append)
    with pytest.raises(howdah.Error, match="5 free GPUs are needed, and this host has 4"):
        gpu_info.get_gpus(5)
    assert pauses == [0, 30, 60]


@pytest.mark.parametrize("before", [{}, {"CLASSPATH": "own.jar"}])
def test_hadoops_classpath_is_appended_once(tmp_path, before):
    install(tmp_path / "bin/hadoop", 'test "$*" = "classpath --glob" && echo a.jar:b.jar')
    os.environ.update(before, HADOOP_PREFIX=str(tmp_path))
    util.single_node_env()
    util.single_node_env()
    assert os.environ["CLASSPATH"].split(":") == [*before.values(), "a.jar", "b.jar"]
    assert os.environ["TFOS_CLASSPATH_UPDATED"] == "1"


def test_the_address_is_an_interfaces_and_nothing_is_contacted(monkeypatch):
    for name in ("connect", "connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, name, None)
    for name in ("getaddrinfo", "gethostbyname", "getfqdn"):
        monkeypatch.setattr(socket, name, None)
    own = {a.address for all_ in psutil.net_if_addrs().values() for a in all_ if a.family == 2}
    assert util.get_ip_address() in (own - {"127.0.0.1"} or own)


def test_a_file_is_found_in_a_path(tmp_path):
    (tmp_path / "a/tool").mkdir(parents=True)
    for folder in "bc":
        install(tmp_path / folder / "tool", "")
    assert util.find_in_path("missing:a:b:c", "tool") == "b/tool"
    assert util.find_in_path("a:b", "other") is False


def test_an_executors_id_is_kept_in_its_directory(tmp_path):
    with pytest.raises(howdah.Error, match="call write_executor_id first"):
        util.read_executor_id()
    util.write_executor_id(12)
    assert (util.read_executor_id(), (tmp_path / "executor_id").read_text()) == (12, "12")
