"""A real scheduler and worker processes, on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys

import pytest
from distributed import Client

from competition.runtime import cluster as cluster_module
from tests.support import ROOT, config_with, contents, run_options, start, wait_until

pytestmark = pytest.mark.slow


class LoopbackCluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        described = folder / "scheduler.json"
        self.start("dask_scheduler", ROOT, "--port", "0", "--scheduler-file", described)
        wait_until(lambda: described.exists() and described.read_text().endswith("}"))
        self.address = json.loads(described.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    def start(self, program, code, *arguments):
        command = [
            sys.executable,
            "-m",
            f"distributed.cli.{program}",
            *arguments,
            "--host",
            "127.0.0.1",
        ]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        # Each has a folder of its own, with neither data nor cache.
        home = self.folder / f"process-{len(self.processes)}"
        home.mkdir()
        environment = os.environ | {"PYTHONPATH": str(code)}
        self.processes.append(subprocess.Popen(command, cwd=home, env=environment))

    def add_workers(self, count, code=ROOT):
        for _ in range(count):
            self.start("dask_worker", code, self.address, "--nthreads", "1", "--no-nanny")
        self.client.wait_for_workers(count, timeout=60)


@pytest.fixture
def cluster(tmp_path):
    started = LoopbackCluster(tmp_path)
    yield started
    started.client.close()
    for process in started.processes:
        process.kill()
        process.wait()


def losses(folder):
    models = json.loads((folder / "out" / "metrics.json").read_bytes())["models"]
    return {name: figures["log_loss"] for name, figures in models.items()}


@pytest.mark.slow
def test_a_run_survives_a_killed_worker_and_matches_the_local_one(qqp, cluster, finished, tmp_path):
    cluster.add_workers(2)
    config = config_with(tmp_path, "chunk_rows = 10")
    run = start(*run_options(tmp_path, config=config, cluster=cluster.address))
    wait_until(lambda: any((tmp_path / "cache").glob("gru-*")) or run.poll() is not None)
    cluster.processes[1].kill()
    said = run.communicate(timeout=300)[0]
    assert run.returncode == 0, said
    assert losses(tmp_path) == pytest.approx(losses(finished), abs=0.002)
    (done,) = cluster.client.run(lambda dask_worker: dask_worker.state.executed_count).values()
    assert done > 5

    cached = contents(tmp_path / "cache")
    qqp(*run_options(tmp_path, config=config))
    assert contents(tmp_path / "cache") == cached


@pytest.mark.parametrize("edit", ["CHANGED = True", "raise ImportError"])
def test_a_worker_with_another_version_or_none_is_refused(qqp, cluster, tmp_path, edit):
    shutil.copytree(ROOT / "competition", tmp_path / "other" / "competition")
    with (tmp_path / "other" / "competition" / "errors.py").open("a") as file:
        file.write(f"{edit}\n")
    cluster.add_workers(1, tmp_path / "other")
    assert "another version" in qqp(*run_options(tmp_path, cluster=cluster.address), status=2).err


def test_an_unreachable_scheduler(qqp, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert "no Dask scheduler" in qqp(*run_options(tmp_path, cluster=address), status=2).err
