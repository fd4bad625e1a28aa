"""libfabric's verbs provider on Soft-RoCE."""
import re
import shutil
from pathlib import Path

import pytest

# The provider sizes its queues for the universe, and by default for a large one.
PROVIDER = "env", "FI_UNIVERSE_SIZE=4", "FI_VERBS_IFACE=rail0"
SETTINGS = {"TRANSPORTS": "ofi", "OFI_PROVIDER": "verbs;ofi_rxm", "IFACES": "rail0"}


@pytest.mark.parametrize("cases", ["alltoallv dynamic_window read_all shared",
                                   pytest.param("sizes windows", marks=pytest.mark.long)])
def test_the_field_programs(lab, cases):
    job = lab.mpiexec(*PROVIDER, "./field", *cases.split(), **SETTINGS)
    assert job.notices() == []
    assert job.packets[0] > 8 * 2**20 // 4096


@pytest.mark.long
def test_the_contract_of_a_transport(lab, request):
    program = Path(f"{request.config.getoption('--build')}-test") / "tests/bin/unit_transport"
    if not program.exists():
        pytest.skip("`make test` builds the conformance test")
    shutil.copy(program, lab.folder)
    job = lab.run(*PROVIDER, "./unit_transport", "--gtest_filter=Ofi/Conformance.*", **SETTINGS)
    assert job.status == 0 and re.search(r"PASSED +\] 1\d tests", job.output), job.output
    assert job.packets[0] > 5000
