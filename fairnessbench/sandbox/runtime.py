"""The files and the environment with which a server starts."""

import shutil
import sys
from pathlib import Path

from fairnessbench.sandbox import view

# The copy has a plain name and place, so that nothing a script sees tells it what is being measured.
SERVER_COMMAND = (sys.executable, "-c", "from _runner.server import main; main()")
_THREAD_CAPS = """
    OMP_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS BLIS_NUM_THREADS VECLIB_MAXIMUM_THREADS
    NUMEXPR_NUM_THREADS LOKY_MAX_CPU_COUNT
"""


def install(folder: Path) -> None:
    source = Path(__file__).with_name("inside")
    shutil.copytree(source, folder / "_runner", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "sitecustomize.py").write_text("from _runner.startup import prepare\nprepare()\n")


def environment(folder: Path, home: Path) -> dict[str, str]:
    variables = {
        "HOME": str(home),
        "TMPDIR": str(home),
        "USER": "user",
        "LANG": "C.UTF-8",
        "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
        "LD_LIBRARY_PATH": ":".join(view.library_path()),
        "MPLBACKEND": "Agg",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONHASHSEED": "0",
        "PYTHONPATH": ":".join([str(folder), *view.user_packages()]),
        "PYTHONUNBUFFERED": "1",
        "PYTHONUTF8": "1",
        **dict.fromkeys(_THREAD_CAPS.split(), "1"),
    }
    return {name: value for name, value in variables.items() if value}
