import logging
import sys
from pathlib import Path

import pytest

import vstrt
from vstrt.errors import UsageError, VstrtError
from vstrt.worker.host.calls import call_in_worker
from vstrt.worker.progress import ProgressLog


def run(code, **keywords):
    return call_in_worker("builtins:eval", code, **keywords)


def test_results_and_logs_reach_the_host_but_standard_output_does_not(capfd, caplog):
    code = (
        "print('noise', flush=True), __import__('logging').getLogger('vstrt.x').warning('a %s', 'word'), b'x' * 10**6"
    )
    assert run(code)[2] == b"x" * 10**6
    assert capfd.readouterr().out == ""
    assert caplog.record_tuples == [("vstrt.x", logging.WARNING, "a word")]


def test_every_failure_is_one_error():
    with pytest.raises(UsageError, match=r"^--size must be"):
        call_in_worker("vstrt.cli.common:parse_size", "big")
    with pytest.raises(VstrtError, match=r"failed \(ZeroDivisionError: division by zero\)"):
        run("1 / 0")
    with pytest.raises(VstrtError, match=r"died \(exit status 7\)"):
        call_in_worker("os:_exit", 7)
    with pytest.raises(VstrtError, match=r"the worker for sleep timed out after 0\.3 s"):
        call_in_worker("time:sleep", 1000, timeout=0.3)


def test_the_worker_has_the_hosts_vstrt_and_nothing_from_the_current_folder(tmp_path, monkeypatch):
    here, elsewhere = tmp_path / "here", tmp_path / "elsewhere"
    for path in (here / "pickle.py", here / "sitecustomize.py", elsewhere / "vstrt.py"):
        path.parent.mkdir(exist_ok=True)
        path.write_text("import os; os._exit(3)")
    monkeypatch.chdir(here)
    monkeypatch.setenv("PYTHONPATH", ".")
    monkeypatch.setattr(sys, "path", ["", str(here), str(elsewhere), *sys.path])
    monkeypatch.setattr(sys, "executable", "/usr/bin/mpv")
    assert Path(run("__import__('vstrt').__file__")) == Path(vstrt.__file__)


def test_a_talkative_build_gives_few_lines(caplog):
    caplog.set_level(logging.INFO, "vstrt")
    progress = ProgressLog()
    for step in ("building", "checking"):
        for n in range(1000):
            progress(step, n / 1000)
    assert {"building", "checking"} <= set(caplog.messages)
    assert len(caplog.messages) <= 22
