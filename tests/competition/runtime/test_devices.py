"""Choosing a device, sharing GPUs between workers, and the notebook."""

import os
import shutil
import time
import warnings
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import nbclient
import nbformat
import numpy as np
import pytest
import torch

from competition import InputError, inputs
from competition.models.neural import training
from competition.models.stacking.boosters import XGBoost
from competition.options import Options
from competition.runtime import devices, workers
from competition.runtime.cache import Checkpoint
from competition.runtime.compute import Compute
from competition.runtime.jobs import Work
from competition.runtime.scheduling import gpu_slots
from competition.runtime.workers import Processes, sole_use_of_gpu
from competition.training.fold_fit import FoldData
from tests.support import ROOT, SAMPLE, TINY, contents, read_csv, run_options

settle = devices.local_device.__wrapped__


def test_a_gpu_with_no_kernels_is_skipped_or_named(monkeypatch, caplog):
    def no_kernels(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nMore advice")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernels)
    assert settle("auto") == "cpu"
    assert "no kernel image" in caplog.text
    with pytest.raises(InputError, match=r"no kernel image.*CUDA 12\.6"):
        settle("cuda")


def test_a_busy_gpu_gets_no_advice_to_reinstall_and_a_working_one_is_used(monkeypatch):
    chosen, working, ones = [], [], torch.ones

    def busy(*shape, device):
        if device not in working:
            raise RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable")
        return ones(*shape)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "set_device", chosen.append)
    monkeypatch.setattr(torch, "ones", busy)
    with pytest.raises(InputError, match=r"exclusive-process mode\. Or use"):
        settle("cuda")
    working.append("cuda:2")
    assert (settle("auto"), chosen) == ("cuda", [2])


class OnlyGpu3Works:
    """When a worker unpickles this, it gets a stand-in for the test of its GPU."""

    def __reduce__(self):
        return let_only_gpu_3_work, ()


def let_only_gpu_3_work():
    problem = None if os.environ["CUDA_VISIBLE_DEVICES"] == "3" else "it is broken"
    workers.device_problem = devices.device_problem = lambda device: problem


def name_gpu(shared, item, task):
    return item, os.environ["CUDA_VISIBLE_DEVICES"]


@pytest.mark.slow
@pytest.mark.parametrize(("gpus", "used"), [(("5", "3"), "3"), (("7",), "-1")])
def test_jobs_go_to_the_gpus_that_work_or_else_stay_here(gpus, used, monkeypatch, caplog):
    monkeypatch.setattr("competition.runtime.jobs.local_device", str)
    works = [Work(number, device="cuda") for number in range(3)]
    done = Processes(2, gpus).map(name_gpu, OnlyGpu3Works(), works, lambda amount: None)
    assert sorted(result for _, result in done) == [(number, used) for number in range(3)]
    assert caplog.text.count(f"without a worker on GPU {gpus[0]}: it is broken") == 1


def test_the_sample_needs_no_download_with_a_gpu():
    options, gpu = Options(data=SAMPLE, vectors="train"), Compute(device="cuda")
    recipe = inputs._read_inputs(options, gpu).recipe
    assert (recipe.preset, recipe.settings.models) == ("cpu", ["gru", "attention", "ngram"])


def test_a_gpu_that_pytorch_cannot_see_is_mentioned(monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert settle("auto") == "cpu"
    assert "has a GPU" not in caplog.text
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU 0: Tesla T4")
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert settle("auto") == "cpu"
    assert "has a GPU" in caplog.text


def test_an_old_driver_is_named(monkeypatch):
    monkeypatch.setattr(
        torch.cuda, "is_available", lambda: warnings.warn("The driver is too old", stacklevel=1)
    )
    with pytest.raises(InputError, match=r"driver is too old.*580"):
        settle("cuda")


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="this machine has a GPU")
def test_xgboost_falls_back_by_itself(caplog):
    assert not XGBoost.works_on_cuda()
    assert devices.booster_device("cuda") == "cpu"
    assert "XGBoost" in caplog.text


def hold_gpu(folder, item, advance):
    # Wait for all four workers, so that each gets one item.
    (folder / str(item)).touch()
    deadline = time.monotonic() + 120
    while len(list(folder.iterdir())) < 4 and time.monotonic() < deadline:
        time.sleep(0.01)
    with sole_use_of_gpu():
        started = time.time()
        time.sleep(0.2)
        return os.environ["CUDA_VISIBLE_DEVICES"], started, time.time()


def show_gpus(monkeypatch, visible, gib):
    gpus = [SimpleNamespace(total_memory=int(one * 2**30)) for one in gib]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
    monkeypatch.setattr(torch.cuda, "get_device_properties", gpus.__getitem__)


# DeBERTa-v3-base takes 368 MB in 16 bits, and 3.93 GiB to train.
BASE = FoldData(None, None, [], None, None, backbone={"all": np.empty(368 * 10**6, np.uint8)})


@pytest.mark.parametrize(
    ("visible", "gib", "for_word_models", "for_base"),
    [
        ("", [5.7], "0", "0"),
        ("", [14.6], "000", "0"),
        ("", [23.6], "0000", "00"),
        ("", [139.8], "0000", "0000"),
        ("3,5,9", [23.6, 7.7], "353533", "353"),  # there is no GPU 9
    ],
)
def test_a_stage_gets_the_slots_that_its_fits_leave_room_for(
    visible, gib, for_word_models, for_base, monkeypatch
):
    show_gpus(monkeypatch, visible, gib)
    gpus = devices.visible_gpus()
    assert gpu_slots(gpus, replace(BASE, backbone={}).needs) == tuple(for_word_models)
    assert gpu_slots(gpus, BASE.needs) == tuple(for_base)


@pytest.mark.slow
def test_two_workers_share_each_gpu_and_train_on_it_in_turn(monkeypatch, tmp_path):
    show_gpus(monkeypatch, "3,5", [14.6, 14.6])
    done = Processes(4, gpu_slots(devices.visible_gpus(), BASE.needs)).map(
        hold_gpu, tmp_path, map(Work, range(4)), lambda amount: None
    )
    held = sorted(result for _, result in done)
    assert [gpu for gpu, _, _ in held] == ["3", "3", "5", "5"]
    assert all(one[2] <= other[1] for one, other in pairwise(held) if one[0] == other[0])


@pytest.mark.slow
def test_a_run_resumes_inside_a_fit(qqp, finished, tmp_path, monkeypatch):
    save, saves = Checkpoint.save, []

    def save_then_stop(self, state):
        save(self, state)
        saves.append(self.name)
        if len(saves) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(Checkpoint, "save", save_then_stop)
    qqp(*run_options(tmp_path), status=130)
    qqp(*run_options(tmp_path))
    assert saves.count(saves[0]) == 6  # two epochs of three batches, each done once
    assert contents(tmp_path / "cache") == contents(finished / "cache")


@pytest.mark.slow
@pytest.mark.parametrize("run_type", ["Interactive", "Batch"])
def test_the_notebook_runs_from_kaggles_folder_to_a_submission(
    run_type, finished, tmp_path, monkeypatch
):
    monkeypatch.setenv("KAGGLE_KERNEL_RUN_TYPE", run_type)
    data, working = tmp_path / "input" / "quora-question-pairs", tmp_path / "working"
    shutil.copytree(SAMPLE, data)
    (data / "sample_submission.csv").write_text("test_id,is_duplicate\n")
    shutil.copytree(finished / "cache", working / "cache")
    before = contents(data)
    notebook = nbformat.read(ROOT / "notebooks" / "kaggle.ipynb", as_version=4)
    assert len(notebook.cells) < 10
    options = {"config": str(TINY), "vectors": "train", "device": "cpu"}
    notebook.cells[
        1
    ].source += (
        f"\nINPUT, WORKING, OPTIONS = Path({str(data.parent)!r}), Path({str(working)!r}), {options}"
    )
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)
    assert read_csv(working / "submission.csv") == read_csv(finished / "out" / "submission.csv")
    assert "run report" in notebook.cells[-1].outputs[0].data["text/html"]
    assert contents(data) == before
    assert (working / "cache").exists() == (run_type == "Interactive")
