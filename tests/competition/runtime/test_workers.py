"""Worker processes report back, and nothing waits for one that has been stopped."""

import errno
import os
import signal

import pytest

from tests.support import ROOT, python

pytestmark = pytest.mark.slow

JOBS = """
import errno, os, signal, threading, time

GPU_AT_IMPORT = os.environ.get("CUDA_VISIBLE_DEVICES")

def gpu_at_import(shared, job, task):
    return GPU_AT_IMPORT

def half_then_full_disk(shared, job, task):
    task.on_progress(0.5)
    raise OSError(errno.ENOSPC, "No space left on device")

def endless_after_the_first(shared, job, task):
    while job:
        task.on_progress(0.5)

class KillsWhenPickled:
    def __reduce__(self):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGKILL)).start()
        return int, ()

def killed_while_answering(shared, job, task):
    # Stopped, the parent reads nothing, so the result is cut off where the pipe is full.
    os.kill(os.getppid(), signal.SIGSTOP)
    os.system(f"(sleep 1; kill -CONT {os.getppid()}) &")
    return bytes(10**6), KillsWhenPickled()
"""
PREAMBLE = """
import faulthandler, multiprocessing, os, signal, sys
import jobs
from competition import InputError
from competition.runtime.jobs import Work
from competition.runtime.workers import Processes

os.dup2(1, 2)  # so that the test sees any traceback, a worker's too
faulthandler.dump_traceback_later(120, exit=True)

def results(function, advance=lambda amount: None):
    return Processes(1).map(function, bytes(10**7), [Work(0, cost=8), Work(1)], advance)
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "jobs.py").write_text(JOBS)
    return lambda script, **environment: python(PREAMBLE + script, tmp_path, **environment)


def test_progress_and_a_jobs_own_error_reach_the_parent(run):
    script = """
try:
    list(results(jobs.half_then_full_disk, print))
except OSError as error:
    print(error.errno, "in half_then_full_disk" in error.__notes__[0])
    print(multiprocessing.active_children())
"""
    assert run(script) == f"4.0\n{errno.ENOSPC} True\n[]\n"


def test_a_worker_has_its_gpu_before_it_imports_the_job(run):
    script = """
((_, gpu),) = Processes(1, ("3",)).map(jobs.gpu_at_import, None, [Work(0)], lambda amount: None)
print(gpu)
"""
    assert run(script) == "3\n"


def test_a_worker_killed_halfway_through_its_result_is_an_error(run):
    script = """
try:
    list(results(jobs.killed_while_answering))
except InputError as error:
    print(error)
"""
    assert run(script).startswith("A worker process failed to start or was killed")


def test_a_program_ends_without_waiting_for_results_that_it_left(run):
    script = """
left_open = results(jobs.endless_after_the_first)
print(next(left_open)[0].job)
"""
    assert run(script) == "0\n"


def test_a_killed_parent_leaves_no_worker_and_no_file(run, tmp_path):
    # Like a kill, `_exit` skips all cleaning up. The output ends only when the worker does.
    script = """
for _ in results(jobs.endless_after_the_first):
    os._exit(0)
"""
    (tmp_path / "temporary").mkdir()
    assert run(script, TMPDIR=str(tmp_path / "temporary")) == ""
    assert not list((tmp_path / "temporary").glob("*/shared"))


# Before it has imported anything, the worker gets a Ctrl-C and sends the parent a signal.
AS_PYTHON_STARTS = """
import os, signal, sys, time

if "--multiprocessing-fork" in sys.orig_argv:
    os.kill(os.getpid(), signal.SIGINT)
    os.kill(os.getppid(), {number:d})
    time.sleep(1)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_while_a_worker_starts_is_quiet(run, number, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(AS_PYTHON_STARTS.format(number=number))
    script = f"""
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal({number:d}, signal.default_int_handler)
try:
    list(results(jobs.endless_after_the_first))
except KeyboardInterrupt:
    print("stopped")
"""
    assert run(script, path=os.pathsep.join(map(str, (ROOT, tmp_path)))) == "stopped\n"
