"""A copy of vstrt with one kernel spoilt on purpose still gives right frames, through real workers."""

import json
import logging
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.backends.cuda.test_on_gpu import ON_GPU, on_gpu
from tests.graphs import float_format, on_cpu
from tests.support import ROOT, psnr
from tests.weights import tiny_rife
from vstrt.models.loading import open_model
from vstrt.render.prepare import prepare
from vstrt.stages.inputs import sample_input

pytestmark = pytest.mark.gpu
BODY = r"(void blend\([^{]*\{)"
FAULTS = {
    "slow": (BODY, r"\1 for (auto end = nanoseconds() + 20000000; nanoseconds() < end;) {}", "which is faster"),
    "wrong": (BODY, r"\1 if (threadIdx.x % 2) return;", "dB from its reference, so it runs whole"),
    "nondeterministic": (BODY, r"\1 if (clock64() % 4099 == 0) return;", "another result for the same input"),
    "no compile": (BODY, r"\1 nonsense", "NVRTC cannot compile rife.cu"),
    "no launch": (r"void blend\(", "void __launch_bounds__(32) blend(", "failed (cu"),
    "crash": (BODY, r"\1 *(volatile int*)8 = 1;", "has crashed 2 times"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_whole_form_takes_over_at_the_same_precision(fault, tmp_path):
    pattern, replacement, message = FAULTS[fault]
    kernel = shutil.copytree(ROOT / "vstrt", tmp_path / "vstrt") / "backends/cuda/rife/rife.cu"
    shutil.copytree(ROOT / "models", tmp_path / "models")
    source, count = re.subn(pattern, replacement, kernel.read_text())
    assert count == 1
    kernel.write_text(source)
    path = os.pathsep.join([str(tmp_path), str(ROOT), *sys.path])
    done = subprocess.run(
        [sys.executable, "-P", __file__, tiny_rife(tmp_path / "rife")],
        env=os.environ | {"PYTHONPATH": path, "VSTRT_FORM": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count(message) == 2, done.stderr  # Once from each session.
    assert "FP32" not in done.stderr
    report = json.loads(done.stdout)
    assert report["psnr"] > 50
    assert report["same"]


def main(model):
    logging.basicConfig(level=logging.INFO)
    planes = sample_input(open_model(model).description, (256, 128))
    job = prepare(float_format(planes[:3]), rife=model, options=ON_GPU)
    first, second, reference = (make(job, planes[:3], planes[3:6]) for make in (on_gpu, on_gpu, on_cpu))
    print(json.dumps({"psnr": float(psnr(first, reference)), "same": bool((first == second).all())}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
