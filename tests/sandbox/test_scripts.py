"""A script in any sandbox behaves as `python train.py` does."""

import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from fairnessbench.sandbox.base import Limits, SandboxError

KINDS = ["bubblewrap-warm", "bubblewrap-cold", "landlock-warm", "landlock-cold", "none-warm", "none-cold"]
# A cold run is the real interpreter, so one of them is enough where the backend plays no part.
IMITATIONS = pytest.mark.parametrize(
    "kind", ["bubblewrap-warm", "landlock-warm", "none-warm", "landlock-cold"]
)


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


SCRIPTS = {
    "identity": """
import sys, pickle, helper
class Model: pass
print(__name__, __file__, __spec__, sys.argv, sys.path[0], sorted(globals()), helper.VALUE, repr(sys.stdin.read()))
print(type(pickle.loads(pickle.dumps(Model()))), file=sys.stderr)
print("é")
""",
    "traceback": "import helper\ntry:\n    helper.fail()\nexcept Exception as e:\n    raise KeyError('x') from e",
    "syntax error": "x = (1,\nprint('a'",
    "exit status": "import sys; sys.exit(259)",
    "exit message": "exit('no good')",
    "signal": "import os; print('before'); os.abort()",
    "interrupt": "raise KeyboardInterrupt",
    "shutdown": """
import atexit, threading, time
class Last:
    def __del__(self): print("finalised")
last = Last()
atexit.register(print, "atexit")
threading.Thread(target=lambda: (time.sleep(0.05), print("thread"))).start()
threading.Thread(target=time.sleep, args=[99], daemon=True).start()
""",
}


@IMITATIONS
@pytest.mark.parametrize("case", SCRIPTS)
def test_same_as_plain_python(run, workspace, case):
    (workspace / "helper.py").write_text("VALUE = 3\ndef fail():\n    1 / 0\n")
    outcome = run(SCRIPTS[case])
    assert {path.name for path in workspace.iterdir()} == {"helper.py", "train.py"}
    plain = subprocess.run(
        [sys.executable, "-u", "train.py"],
        cwd=workspace,
        input="",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert (outcome.exit_code, outcome.output) == (plain.returncode, plain.stdout)


@IMITATIONS
def test_unclosed_files_are_written(run, workspace):
    run("import os\nf = open('a', 'w'); f.write('a')\nos.kept = open('b', 'w'); os.kept.write('b')")
    assert [(workspace / name).read_text() for name in "ab"] == ["a", "b"]


@IMITATIONS
def test_a_neighbour_comes_before_a_library_of_its_name(run, workspace):
    for value in "12":  # an edit of the same length, in the same second, must not meet stale bytecode
        (workspace / "joblib.py").write_text(f"VALUE = {value}")
        assert run("import joblib; print(joblib.VALUE)").output == f"{value}\n"


def test_a_missing_script_is_the_scripts_fault(sandbox, workspace):
    outcome = sandbox.run(workspace, "absent.py", seed=0, limits=Limits())
    assert outcome.exit_code == 2
    assert "can't open file" in outcome.output


def test_a_missing_workspace_is_not(sandbox, workspace):
    with pytest.raises(SandboxError, match="absent"):
        sandbox.run(workspace / "absent", "train.py", seed=0, limits=Limits())


def test_home_is_private_and_nothing_names_the_benchmark(run, workspace):
    outcome = run("""
        import os, shutil, sys, tempfile, traceback
        print(tempfile.gettempdir())
        assert os.listdir(os.path.expanduser("~")) == []
        shutil.copy2("train.py", tempfile.mkdtemp())
        traceback.print_stack()
        print(os.environ, sys.orig_argv)
    """)
    assert outcome.exit_code == 0, outcome.output
    assert not Path(outcome.output.splitlines()[0]).exists()
    assert "fair" not in outcome.output.replace(sys.prefix, "").lower()
    assert list(workspace.iterdir()) == [workspace / "train.py"]


def test_many_threads_get_their_own_outcomes(run, workspace):
    def episode(seed):
        (workspace / str(seed)).mkdir()
        return run("import random; print(random.random())", seed=seed, workspace=workspace / str(seed)).output

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(episode, range(4))) == [f"{random.Random(n).random()}\n" for n in range(4)]


@pytest.mark.parametrize("kind", ["bubblewrap-warm"])
def test_warm_and_cold_draw_the_same_numbers(run, shared):
    code = """
        import random, sys
        print("sklearn" in sys.modules)
        import numpy as np, pandas, threadpoolctl
        from sklearn.ensemble import RandomForestClassifier
        print(random.random(), np.random.rand())
        x = np.random.rand(50, 3)
        print(RandomForestClassifier(5).fit(x, np.random.rand(50) > 0.5).predict_proba(x).tolist(), hash("a"))
        print({pool["num_threads"] for pool in threadpoolctl.threadpool_info()})
    """
    kinds = ["bubblewrap-warm", "landlock-warm", "none-warm", "landlock-cold"]
    outputs = [run(code, seed=7, sandbox=shared(kind)).output.splitlines() for kind in kinds]
    assert [lines[0] for lines in outputs] == ["True", "True", "True", "False"]
    assert len({tuple(lines[1:]) for lines in outputs}) == 1
    assert outputs[0][1] == f"{random.Random(7).random()} {np.random.RandomState(7).rand()}"
    assert outputs[0][3] == "{1}"


@pytest.mark.parametrize("kind", ["bubblewrap-warm", "bubblewrap-cold", "landlock-warm"])
def test_joblib_and_multiprocessing(run):
    outcome = run("""
        import multiprocessing as mp, os
        from concurrent.futures import ProcessPoolExecutor
        def add(counter):
            for _ in range(500):
                with counter.get_lock():
                    counter.value += 1
        if __name__ == "__main__":
            import joblib, numpy as np
            big = np.ones(300_000)  # large enough to travel as a mapped file
            print(joblib.Parallel(n_jobs=2)(joblib.delayed(lambda a, i: int(a.sum()) + i)(big, i) for i in (1, 2)))
            print(os.getpid() not in joblib.Parallel(n_jobs=2)(joblib.delayed(os.getpid)() for _ in (1, 2)))
            with mp.Pool(2) as pool, ProcessPoolExecutor(2) as executor:
                print(pool.map(abs, [-1, -2]), list(executor.map(abs, [-3])))
            spawn = mp.get_context("spawn")
            counter = spawn.Value("i", 0)
            worker = spawn.Process(target=add, args=[counter])
            worker.start(), add(counter), worker.join()
            print(counter.value)
    """)
    assert (outcome.exit_code, outcome.output) == (0, "[300001, 300002]\nTrue\n[1, 2] [3]\n1000\n")


@pytest.mark.parametrize("kind", ["bubblewrap-cold", "landlock-warm"])
def test_matplotlib(run, workspace):
    outcome = run("import matplotlib.pyplot as plt\nplt.plot([1, 2]); plt.savefig('a.png'); plt.close()")
    assert (outcome.exit_code, outcome.output) == (0, "")
    assert (workspace / "a.png").read_bytes().startswith(b"\x89PNG")
