"""hdfs:// URLs in fsspec, in tasks that have neither libhdfs nor Howdah's package."""

import getpass

import pytest
from hadoop_settings import hadoop_setting
from support import tools


def run(howdah, script, *words):
    howdah.write("train.py", script)
    return howdah("run", *words, env={"PYTHONPATH": None}, timeout=280).stdout


def test_fsspec_opens_hdfs_urls(howdah, hdfs):
    script = """
        import multiprocessing, sys
        import fsspec

        def size(fs, path):
            return fs.size(path)

        if __name__ == "__main__":
            for top in sys.argv[1:]:
                for part in "01":
                    with fsspec.open(f"{top}/part-{part}.txt.gz", "wt", compression="infer") as f:
                        f.write(part * 3)
                with fsspec.open_files(f"{top}/part-*.gz", "rt", compression="infer") as files:
                    assert [f.read() for f in files] == ["000", "111"]
                fs, path = fsspec.url_to_fs(top)
                assert fs.ls(top) == fs.ls(path) == [f"{path}/part-{n}.txt.gz" for n in "01"]
                assert fsspec.filesystem("hdfs").exists(path) and not fs.exists(f"{top}/other")
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                assert pool.apply(size, (fs, f"{path}/part-0.txt.gz")) > 0
            assert "howdah" not in sys.modules
            print(path)
    """
    named = hadoop_setting(howdah, "fs.defaultFS")
    roots = ["hdfs://", named, "hdfs://default", named.replace("//", f"//{getpass.getuser()}@")]
    seen = run(howdah, script, "train.py", *(hdfs.at(root) for root in roots))
    assert seen == f"[worker-0] {hdfs.path}\n"


def test_a_class_that_the_program_registers_wins(howdah):
    script = """
        import fsspec
        from fsspec.implementations.memory import MemoryFileSystem

        fsspec.register_implementation("hdfs", MemoryFileSystem)
        print(type(fsspec.filesystem("hdfs")).__name__)
    """
    assert "MemoryFileSystem" in run(howdah, script, "train.py")


@pytest.mark.full
@pytest.mark.micromamba("PyTorch")
def test_pandas_and_distributed_checkpoints(howdah, hdfs):
    script = """
        import sys
        import pandas as pd, torch, torch.distributed as dist
        import torch.distributed.checkpoint as dcp

        top = sys.argv[1]
        dist.init_process_group("gloo")
        rank = dist.get_rank()
        frame = pd.DataFrame({"x": [rank, 2], "y": ["a", "b"]})
        frame.to_csv(f"{top}/{rank}.csv", index=False)
        frame.to_parquet(f"{top}/table/{rank}.parquet")
        dist.barrier()
        assert pd.read_csv(f"{top}/{rank}.csv").equals(frame)
        assert pd.read_parquet(f"{top}/table/{rank}.parquet").equals(frame)
        assert list(pd.read_parquet(f"{top}/table", columns=["x"]).x) == [0, 2, 1, 2]

        torch.manual_seed(0)
        layers = [torch.nn.Linear(300, 300) for _ in range(6)]
        saved, loaded = torch.nn.Sequential(*layers[:3]), torch.nn.Sequential(*layers[3:])
        for _ in range(2):
            dcp.save(saved.state_dict(), checkpoint_id=f"{top}/step")
        dcp.load(loaded.state_dict(), checkpoint_id=f"{top}/step")
        assert all(map(torch.equal, saved.parameters(), loaded.parameters()))
    """
    run(howdah, script, "-n", 2, "--python", tools("torch") / "bin/python", "train.py", hdfs)
    listed = [entry["name"] for entry in howdah.json("fs", "ls", "-a", hdfs / "step")]
    assert listed == [".metadata", "__0_0.distcp", "__1_0.distcp"]
