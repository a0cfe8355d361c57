"""The networks on a device that is not the CPU. GRU4Rec and DIEN are left out: torch's GRU has no kernel for it."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

RANKERS = ["sasrec", "bsarec", "bert4rec", "hstu", "tisasrec", "fpmc", "diffnet", "cosine_sasrec", "sten"]
BACKBONES = ["din", "bst", "dmin", "sasrec"]


def test_no_network_mixes_the_device_s_tensors_with_the_host_s():
    if not hasattr(pytest.importorskip("torch.utils.backend_registration"), "_setup_privateuseone_for_python_backend"):
        pytest.skip("this torch cannot make a device in Python")
    models = [*(f"ranking:{name}" for name in RANKERS), *(f"click:{name}" for name in BACKBONES)]
    script = Path(__file__).with_name("stand_in_device.py")
    done = subprocess.run([sys.executable, script, *models], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["refuses", *(f"{name} standin" for name in RANKERS + BACKBONES)], done.stderr
