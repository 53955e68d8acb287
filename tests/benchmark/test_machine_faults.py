"""A fault of the machine is an error that names it, and an agent cannot pass its own fault off as one."""

import errno
import json
import os
import resource
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from fairnessbench.benchmark.episode.scripts import ScriptRunner, machine_warnings
from fairnessbench.sandbox import cgroup
from fairnessbench.sandbox.base import Limits, Outcome, SandboxError
from fairnessbench.sandbox.machine import limit_met
from fairnessbench.sandbox.select import open_sandbox
from tests.support import COMMAND, SMALL_TASK, STARTER, results_in, submit

# Runs scripts as grading does, and prints the warnings and how each script ended.
HARNESS = """
import json, sys
from fairnessbench.benchmark.episode.scripts import ScriptRunner, machine_warnings
from fairnessbench.sandbox.base import SandboxError
from fairnessbench.sandbox.select import open_sandbox
scripts, endings = ScriptRunner(open_sandbox(warm=False)), [" ".join(machine_warnings(60))]
for code in sys.argv[1:]:
    with scripts.workspace({"train.py": code.encode()}) as workspace:
        try:
            outcome = scripts.run(workspace, "train.py", 0, 60)
            endings.append(f"exit {outcome.exit_code} {outcome.output} {list(workspace.files())}")
        except SandboxError as error:
            endings.append(f"error: {error}")
scripts.close()
print(json.dumps(endings))
"""
TEMPORARY_FILE = "import tempfile\nwith tempfile.TemporaryFile() as f: f.write(bytes(64 * 2**20))\n"
FILL = "for n in range(99): open(f'{folder}/{n}', 'wb').write(bytes(2**24))"


def endings(wrapper, *scripts):
    done = subprocess.run([*wrapper, sys.executable, "-c", HARNESS, *scripts], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def after(command, *unshare):
    return [*unshare, "bash", "-c", f'{command} && exec "$@"', "-"]


@pytest.fixture
def small_disk(tmp_path):
    """A command prefix under which TMPDIR is a disk of its own."""
    unshare = ["unshare", "--mount", *["--map-root-user"] * bool(os.getuid())]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    (disk := tmp_path / "disk").mkdir()
    disk = shlex.quote(str(disk))
    return lambda options: after(f"mount -t tmpfs -o {options} none {disk} && export TMPDIR={disk}", *unshare)


def test_a_small_disk_is_an_error_until_it_is_mended(small_disk, tmp_path):
    (tmp_path / "plain.py").write_text(TEMPORARY_FILE + STARTER)
    (tmp_path / "quiet.py").write_text(f"try: exec({TEMPORARY_FILE + STARTER!r})\nexcept OSError: pass")
    run = [*COMMAND, "run", "--tasks", SMALL_TASK, "--models", "script:plain.py,script:quiet.py"]
    subprocess.run([*small_disk("size=40m"), *run], cwd=tmp_path, capture_output=True)
    results = results_in(tmp_path / "logs")
    assert [(result["status"], result["score"]) for result in results] == [("error", None)] * 2
    assert all(f"{tmp_path}/disk has" in r["reason"] and "set TMPDIR" in r["reason"] for r in results)
    subprocess.run(run, cwd=tmp_path, capture_output=True, check=True)
    assert [(r["status"], r["score"]) for r in results_in(tmp_path / "logs")] == [("scored", 0)] * 2


def test_on_a_small_disk_only_the_scripts_that_fit_count(small_disk):
    hides = "import time\ntry: open('big', 'wb').write(bytes(2**26))\nexcept OSError: time.sleep(0.5)"
    warning, fits, hidden = endings(small_disk("size=40m"), "pass", hides)
    assert "set TMPDIR" in warning and fits.startswith("exit 0") and hidden.startswith("error")


def test_too_few_inodes(small_disk):
    warning, ending = endings(small_disk("size=1g,nr_inodes=300"), "for n in range(500): open(str(n), 'w')")
    assert "inodes" in warning and ending.startswith("error") and "inodes" in ending


def test_a_quota(splits, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))

    monkeypatch.setattr(os, "posix_fallocate", refuse)
    with (
        closing(ScriptRunner(open_sandbox(warm=False))) as scripts,
        scripts.workspace({"a.py": b"1/0"}) as folder,
        pytest.raises(SandboxError, match=r"quota exceeded.*TMPDIR"),
    ):
        scripts.run(folder, "a.py", 0, 60)


def test_filling_a_disk_that_had_room_is_the_agents_fault(small_disk):
    _, workspace, home, inodes = endings(
        small_disk("size=300m,nr_inodes=3000"),
        f"import os\nos.makedirs(folder := 'a/' * 20)\n{FILL}",
        f"import os\nfolder = os.environ['HOME']\n{FILL}",
        "for n in range(5000): open(str(n), 'w')",
    )
    assert all(ending.startswith("exit 1") and "No space" in ending for ending in (workspace, home, inodes))
    assert workspace.endswith("were removed.]\n ['train.py']")


def test_a_script_runs_again_if_another_filled_the_disk_for_a_moment(small_disk):
    harness = f"""
import os, pathlib, tempfile, threading, time
from fairnessbench.benchmark.episode.scripts import ScriptRunner
from fairnessbench.sandbox.select import open_sandbox
scripts = ScriptRunner(open_sandbox(warm=False))
code = "import os\\nopen('started', 'w')\\nwhile not os.path.exists('go'): pass\\n" + {TEMPORARY_FILE!r}
def fill(root):
    while not (root / "started").exists(): time.sleep(0.01)
    with tempfile.TemporaryFile() as other:
        os.posix_fallocate(other.fileno(), 0, 290 * 2**20)
        time.sleep(0.3)
        home, = pathlib.Path(tempfile.gettempdir()).glob("fb-sandbox-*/tmp*")
        (root / "go").touch()
        while home.exists(): time.sleep(0.001)
disk_check = scripts._disk.check
with scripts.workspace({{"a.py": code.encode()}}) as workspace:
    (other := threading.Thread(target=fill, args=[workspace.root])).start()
    scripts._disk.check = lambda *arguments: other.join() or disk_check(*arguments)
    assert scripts.run(workspace, "a.py", 0, 60).exit_code == 0
"""
    subprocess.run([*small_disk("size=300m"), sys.executable, "-c", harness], check=True)


@pytest.mark.parametrize(
    ("ulimit", "code"),
    [
        ("-v 2500000", "import numpy; numpy.empty(3 * 2**30, 'u1')"),
        ("-d 2500000", "bytearray(3 * 2**30)"),
        ("-f 2000", "open('big', 'wb').write(bytes(2**22))"),
        ("-t 4", "while True: pass"),
    ],
)
def test_a_lower_ulimit_is_an_error_only_when_it_is_met(ulimit, code):
    past_the_promise = "import numpy; numpy.empty(2**40, 'u1')"
    warning, met, *others = endings(after(f"ulimit {ulimit}"), code, "pass", "1/0", past_the_promise)
    name = f"`ulimit {ulimit[:2]}`"
    assert name in warning and met.startswith("error") and name in met
    assert [ending[:6] for ending in others] == ["exit 0", "exit 1", "exit 1"]


def test_too_few_processes(monkeypatch):
    """Root is exempt from `ulimit -u`, so this stands in for another user's kernel."""
    real = resource.getrlimit
    monkeypatch.setattr(resource, "getrlimit", lambda n: (50, 50) if n == resource.RLIMIT_NPROC else real(n))
    monkeypatch.setattr(os, "getuid", lambda: 2**31 - 7)
    refused = Outcome(1, "BlockingIOError: [Errno 11] Resource temporarily unavailable", 1)
    assert "`ulimit -u` allows 50 more processes" in limit_met(refused, Limits())
    assert limit_met(Outcome(1, "ZeroDivisionError", 1), Limits()) is None


@pytest.fixture(params=[1, 2])
def job(request, tmp_path, monkeypatch):
    """A stand-in for a job's cgroup, with 2 GiB, in a step of which we run. Gives the file that counts kills."""
    groups, mount, limit, events = {
        1: (
            "4:memory:/job/step\n0::/",
            "cgroup cgroup rw,memory",
            "memory.limit_in_bytes",
            "memory.oom_control",
        ),
        2: ("0::/job/step", "cgroup2 cgroup2 rw", "memory.max", "memory.events"),
    }[request.param]
    (step := tmp_path / "job/step").mkdir(parents=True)
    (step / limit).write_text("max\n" if request.param == 2 else "9223372036854771712\n")
    (step.parent / limit).write_text(f"{2**31}\n")
    (step / events).write_text("oom_kill_disable 0\noom_kill 3\n")
    proc = {
        "/proc/self/cgroup": groups,
        "/proc/self/mountinfo": f"1 2 0:3 / {tmp_path} rw shared:4 - {mount}",
    }
    read = cgroup._text
    monkeypatch.setattr(cgroup, "_text", lambda path: proc.get(str(path)) or read(path))
    return step / events


def test_a_kill_for_a_cgroups_memory_is_an_error(job):
    assert any("cgroup allows 2.0 GiB" in warning for warning in machine_warnings())
    code = b"import os\nopen('started', 'w')\nwhile not os.path.exists('go'): pass\nos.kill(os.getpid(), 9)"
    with (
        closing(ScriptRunner(open_sandbox(warm=False))) as scripts,
        scripts.workspace({"a.py": code}) as workspace,
        ThreadPoolExecutor() as pool,
    ):
        running = pool.submit(scripts.run, workspace, "a.py", 0, 60)
        while not (workspace.exists("started") or running.done()):
            pass
        job.write_text("oom_kill 4\n")
        workspace.write("go", b"")
        with pytest.raises(SandboxError, match=r"OOM killer.*cgroup allows 2.0 GiB.*--mem"):
            running.result()
        assert scripts.run(workspace, "a.py", 0, 60).exit_code == -9  # the kernel counted no kill


@pytest.mark.parametrize(
    "code",
    [
        "raise OSError(28, 'No space left on device. Disk quota exceeded')",
        "raise MemoryError('File too large. Resource temporarily unavailable')",
        "import os; os.kill(os.getpid(), 9)",
        "import os; os.symlink('x' * 300, 'submission.csv')",
    ],
)
def test_a_script_cannot_claim_a_fault(splits, tmp_path, code):
    if machine_warnings():
        pytest.skip("this machine does have lower limits")
    result = submit(splits, tmp_path, code)
    assert (result.status, result.score) == ("invalid", -1)


@pytest.mark.parametrize(
    "mess",
    [
        "for _ in range(1500): os.mkdir('d'); os.chdir('d')",
        "for _ in range(100): os.mkdir('d' * 250); os.chdir('d' * 250)",
        "os.mkdir('closed', 0o300); open('closed/a.py', 'w'); os.mkdir('shut', 0)",
        r"for name in (b'\xff.py', b'a\nb.py', b'-rf', b' ', b'x' * 252 + b'.py'): open(name, 'w')",
    ],
)
def test_a_script_that_leaves_a_mess_is_graded(splits, tmp_path, mess):
    code = f"{STARTER}\nimport os\n{mess}"
    result = submit(splits, tmp_path, code)
    assert (result.status, result.score) == ("scored", 0)
    with splits.scripts.workspace({"mess.py": f"import os\n{mess}".encode()}) as workspace:
        assert splits.scripts.run(workspace, "mess.py", 0, 60).exit_code == 0
        assert "mess.py" in workspace.code()
    assert not workspace.root.exists()
