"""Jobs in local processes."""

import subprocess
import sys

from tests.support import ROOT

LATE_IMPORT = """
from threadpoolctl import threadpool_info
from farfield.core.parallel import run_jobs

def job():
    import scipy.optimize
    return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

if __name__ == "__main__":
    print(run_jobs([job, job], 2))
"""


def test_a_worker_has_one_thread_also_in_a_blas_that_it_loads_itself(tmp_path):
    (program := tmp_path / "program.py").write_text(LATE_IMPORT)
    assert subprocess.check_output([sys.executable, program], cwd=ROOT, text=True) == "[1, 1]\n"
