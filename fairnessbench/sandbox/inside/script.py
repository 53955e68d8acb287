"""Run a script in this interpreter, as `python script` would."""

import atexit
import builtins
import gc
import io
import os
import signal
import sys
import threading
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import NoReturn

# The C class, which is much quicker to test for than the abstract one.
_FILE = io.IOBase.__mro__[1]


def run(script: str) -> NoReturn:
    status: int | None = 1
    try:
        path = os.path.join(os.getcwd(), script)
        sys.argv[:] = [script]
        sys.orig_argv[:] = [sys.executable, script]
        sys.path[0] = os.path.dirname(os.path.realpath(path))
        preloaded = len(sys.modules)
        status = _execute(path)
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
        _finalize(preloaded)
        if status is None:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            os.kill(os.getpid(), signal.SIGINT)
    finally:  # whatever happens, never return into the server's loop
        os._exit((status or 0) & 0xFF)


def _execute(path: str) -> int | None:
    """The exit status, or None after a KeyboardInterrupt."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    loader = SourceFileLoader("__main__", path)
    vars(main).update(
        __file__=path, __cached__=None, __loader__=loader, __builtins__=builtins, __annotations__={}
    )
    try:
        exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(main))
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException as error:
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error, error.__traceback__)
        return None if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _finalize(preloaded: int) -> None:
    """Do what a script can notice of Python's teardown, which takes far longer than a short script."""
    _flush_files()
    while len(sys.modules) > preloaded:
        sys.modules.popitem()  # the latest first
    del sys.modules["__main__"]
    gc.collect()
    _flush_files()


def _flush_files() -> None:
    # The server froze its own objects, so these are the script's alone.
    for file in [*(o for o in gc.get_objects() if issubclass(type(o), _FILE)), sys.stdout, sys.stderr]:
        with suppress(Exception):
            file.flush()
