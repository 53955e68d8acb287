"""What a script may read: the Python installation and the system libraries, less the hidden paths."""

import os
import re
import site
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

_SYSTEM = """
    /bin /lib /lib64 /usr/bin /usr/lib /usr/lib64 /usr/local/lib /usr/share/zoneinfo /etc/alternatives
    /etc/ld.so.cache /etc/localtime /etc/mime.types /sys/devices/system/cpu /sys/fs/cgroup/cpu.max
    /sys/fs/cgroup/cpu/cpu.cfs_period_us /sys/fs/cgroup/cpu/cpu.cfs_quota_us
    /etc/fonts /usr/share/fontconfig /usr/share/fonts /var/cache/fontconfig
"""


def library_path() -> list[str]:
    """The library folders in LD_LIBRARY_PATH, without which a cluster's `module load python` cannot start."""
    folders = map(Path, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    return [str(folder) for folder in folders if folder.is_absolute() and folder.name.startswith("lib")]


def user_packages() -> list[str]:
    """Where `pip install --user` put packages, if this interpreter uses them."""
    return [folder for folder in sys.path if folder == site.getusersitepackages()]


def installation_of(python: Path) -> Iterator[Path]:
    """The folders that another interpreter needs: its environment, and the Python that this was made from."""
    environment = python.absolute().parents[1]
    prefixes = {environment, python.resolve().parents[1]}
    if (settings := environment / "pyvenv.cfg").is_file():
        yield environment
        prefixes |= {Path(home).parent for home in re.findall(r"(?m)^home = (.*)", settings.read_text())}
    for prefix in prefixes - {Path("/"), Path("/usr")}:
        yield from (prefix / name for name in ("bin", "lib") if (prefix / name).is_dir())


class View:
    def __init__(self, runtime: Path, hidden: Sequence[Path], shown: Sequence[Path] = ()) -> None:
        python = [
            *map(str, shown),
            sys.prefix,
            sys.base_prefix,
            getattr(sys, "_base_executable", sys.executable),
            *user_packages(),
        ]
        named = {
            Path(path) for path in [*python, *_SYSTEM.split(), *library_path()] if os.access(path, os.F_OK)
        }
        self.temp = Path(tempfile.gettempdir()).resolve()
        self.roots = [*_outermost({path.resolve() for path in named}), runtime]
        # Other names by which the roots are reached, such as /lib for /usr/lib.
        self.links = [path for path in _outermost(named) if not self._exposes(path)]
        secrets = {path.resolve() for path in [*hidden, Path(__file__).parents[1], self.temp]}
        self.hidden = _outermost({path for path in secrets if self._exposes(path)})

    def readable(self) -> Iterator[Path]:
        """Whole trees that together hold all but the hidden paths, since Landlock can only allow."""
        for root in self.roots:
            yield from self._around_hidden(root)

    def _around_hidden(self, path: Path) -> Iterator[Path]:
        if path in self.hidden or path.is_symlink():
            return
        if any(secret.is_relative_to(path) for secret in self.hidden):
            for entry in path.iterdir():
                yield from self._around_hidden(entry)
        else:
            yield path

    def _exposes(self, path: Path) -> bool:
        return any(path.is_relative_to(root) for root in self.roots)


def _outermost(paths: set[Path]) -> list[Path]:
    return sorted(path for path in paths if paths.isdisjoint(path.parents))
