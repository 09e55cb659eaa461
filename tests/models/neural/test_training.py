"""What a GPU needs of the training loop, checked without one."""

import errno
import io
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils import backend_registration

from benchmarks import gpu_check
from competition.models.base import attention, gru
from competition.models.evaluation.metrics import log_loss
from competition.models.interface import Context, ModelError
from competition.models.neural import hardware, training
from competition.models.neural.optimiser import Muon
from competition.models.pretrained.backbone import load_network, read_backbone
from competition.models.registry import BASE_MODELS
from tests.support import ROOT

PAIRS, LABELS, VECTORS = gpu_check.made_up_problem(320, dimensions=8)


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return gpu_check.save_backbone(
        tmp_path_factory.mktemp("backbone"), width=32, layers=1, tokens=300
    )


@pytest.mark.skipif(
    not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="this PyTorch cannot register a device from Python",
)
@pytest.mark.slow
def test_a_second_device_matches_the_cpu_and_no_step_reads_from_it():
    command = [sys.executable, "-m", "tests.models.second_device"]
    found = json.loads(subprocess.check_output(command, cwd=ROOT))
    assert list(found) == list(gpu_check.SHARES)
    for name, result in found.items():
        assert result["gap"] < result["spread"] / 100, name
        one_step, three_steps = result["reads"]
        assert one_step, "the weights, at least, are read back"
        assert three_steps == one_step, name


class KilledError(Exception):
    pass


class Kept:
    """A checkpoint whose process is killed just after its fifth save."""

    def __init__(self):
        self.states = []

    def load(self):
        return self.states[-1] if self.states else None

    def save(self, write_state):
        write_state(file := io.BytesIO())
        self.states.append(file.getvalue())
        if len(self.states) == 5:
            raise KilledError


@pytest.mark.parametrize(
    ("name", "half"), [("gru", None), ("attention", torch.float16), ("transformer", None)]
)
@pytest.mark.slow
def test_a_fit_resumes_to_the_same_bytes(name, half, backbone, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(hardware, "half_type", lambda device: half)
    own = {"backbone": backbone} if name == "transformer" else {"units": 8, "dropout": 0.2}
    settings = BASE_MODELS[name].module.Settings(epochs=2, batch_size=80, **own)

    def fit(checkpoint):
        context = Context(
            VECTORS, 0, "cpu", checkpoint=checkpoint, backbone=read_backbone(Path(backbone))
        )
        weights, curve, _ = BASE_MODELS[name].module.fit(settings, PAIRS, LABELS, context)
        return {key: value.tobytes() for key, value in weights.items()}, curve.tobytes()

    kept = Kept()
    with pytest.raises(KilledError):
        fit(kept)
    assert fit(kept) == fit(None)
    assert len(kept.states) == 8  # no step was done twice


def test_a_resumed_fit_reports_progress_through_the_steps_that_are_left(monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", -1)
    settings = attention.Settings(units=8, epochs=2, batch_size=80)  # 8 steps
    reported = []
    context = Context(VECTORS, 0, "cpu", on_progress=reported.append, checkpoint=Kept())
    with pytest.raises(KilledError):
        attention.fit(settings, PAIRS, LABELS, context)
    attention.fit(settings, PAIRS, LABELS, context)
    assert reported == pytest.approx([1 / 8, 2 / 8, 3 / 8, 4 / 8, 5 / 8, 1 / 3, 2 / 3, 1])


def test_a_disk_that_fills_during_a_checkpoint_is_reported_as_full(monkeypatch):
    class SmallDisk(io.BytesIO):
        def write(self, content):
            if self.tell() + len(content) > 20_000:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(content)

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(Kept, "save", lambda self, write_state: write_state(SmallDisk()))
    context = Context(VECTORS, 0, "cpu", checkpoint=Kept())
    with pytest.raises(OSError, match="No space left"):
        attention.fit(attention.Settings(units=8), PAIRS, LABELS, context)


@pytest.mark.parametrize(("overflowing", "diverges"), [({3, 4, 30}, False), (range(5, 99), True)])
@pytest.mark.slow
def test_only_lasting_overflow_is_divergence(overflowing, diverges, monkeypatch):
    monkeypatch.setattr(hardware, "half_type", lambda device: torch.float16)
    loss, steps = attention.DecomposableAttention.loss, iter(range(99))
    monkeypatch.setattr(
        attention.DecomposableAttention,
        "loss",
        lambda *given: loss(*given) * (np.inf if next(steps) in overflowing else 1),
    )
    arguments = (
        attention.Settings(units=8, batch_size=32),
        PAIRS,
        LABELS,
        Context(VECTORS, 0, "cpu"),
    )
    if diverges:
        with pytest.raises(ModelError, match="diverged"):
            attention.fit(*arguments)
    else:
        weights, curve, _ = attention.fit(*arguments)
        assert all(np.isfinite(one).all() for one in [curve, *weights.values()])
        assert curve[-5:].mean() < curve[:5].mean()


def test_muon_under_a_scaler_steps_as_without_and_skips_an_overflow():
    def trained(factors, scaled):
        matrix = torch.nn.Parameter(torch.arange(12.0).reshape(3, 4).sin())
        muon, scaler = (
            Muon([matrix], 0.1, 0.1, torch.float32),
            torch.GradScaler("cpu", enabled=scaled),
        )
        for factor in factors:
            muon.zero_grad()
            scaler.scale((matrix**3).sum() * factor).backward()
            scaler.step(muon)
            scaler.update()
        return matrix.detach().numpy()

    assert trained([1, np.inf, 1], scaled=True) == pytest.approx(trained([1, 1], False), abs=1e-5)


def test_a_backbone_never_looks_for_kernels(backbone, monkeypatch):
    from transformers import modeling_utils

    def fetching(*_, **__):
        raise AssertionError("this would download code for a GPU")

    monkeypatch.setattr(modeling_utils, "kernelize", fetching, raising=False)
    assert not load_network(read_backbone(Path(backbone))).train().eval().use_kernels


@pytest.mark.slow
def test_the_gpu_check_passes_a_network_that_learns_and_fails_one_that_does_not():
    problem, small = gpu_check.made_up_problem(3000, dimensions=8), {"units": 8, "batch_size": 32}
    assert not gpu_check.check("gru", small, problem, "cpu").problems
    idle = gpu_check.check("gru", small | {"learning_rate": 1e-9}, problem, "cpu")
    assert idle.problems == ["its accuracy is under 0.9"]


@pytest.mark.slow
def test_the_gpu_check_fails_a_device_whose_confident_logits_are_a_tenth_off(monkeypatch):
    load = gru.load

    def faulty_load(settings, *others):
        score = load(settings, *others)
        return lambda pairs: score(pairs) * (110 if settings.mixed_precision else 100)

    monkeypatch.setattr(gru, "load", faulty_load)
    problem, small = gpu_check.made_up_problem(3000, dimensions=8), {"units": 8, "batch_size": 32}
    result = gpu_check.check("gru", small, problem, "cpu")
    assert result.gap == pytest.approx(0.1, abs=1e-3)
    assert result.problems == ["its gap to the CPU is over 0.05"]


def test_the_gpu_checks_clock_leaves_out_the_time_before_the_first_report(monkeypatch):
    clock = gpu_check.StepClock()
    for fraction_done, now in [(0.25, 100), (0.5, 102), (1, 106)]:
        monkeypatch.setattr(gpu_check, "time", SimpleNamespace(perf_counter=lambda at=now: at))
        clock.note(fraction_done)
    assert clock.seconds == 8


@pytest.mark.slow
def test_the_gpu_checks_baseline_learns(backbone):
    chosen = {"backbone": backbone, "batch_size": 16, "learning_rate": 2e-3}
    problem = gpu_check.made_up_problem(6000, dimensions=8)
    assert gpu_check.check_plain_loop(chosen, problem, "cpu").accuracy > 0.7  # chance is 0.5


@pytest.mark.slow
def test_the_gpu_check_needs_no_library_beyond_the_networks():
    script = "import sys, benchmarks.gpu_check; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert not {"lightgbm", "xgboost", "rapidfuzz", "gensim", "optuna"} & set(loaded)


def test_watched_pairs_give_a_loss_for_each_epoch_and_change_no_weight():
    settings = attention.Settings(
        units=8, epochs=3, batch_size=80, dropout=0.2, mixed_precision=False
    )
    plain, watching = (
        attention.fit(settings, PAIRS, LABELS, Context(VECTORS, 0, "cpu", watched=watched))
        for watched in (None, (PAIRS, 1 - LABELS))
    )
    assert all(np.array_equal(plain.weights[key], one) for key, one in watching.weights.items())
    logits = attention.load(settings, [plain.weights], VECTORS, "cpu")(PAIRS)[0]
    assert len(watching.held_out_curve) == 3
    assert watching.held_out_curve[-1] == pytest.approx(log_loss(1 - LABELS, logits), abs=1e-4)
