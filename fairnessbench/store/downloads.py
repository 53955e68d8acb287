"""Find a published file on this computer, or else download it into the user's cache."""

import hashlib
import io
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

import platformdirs

from fairnessbench.errors import InputError

VARIABLE = "FAIRNESSBENCH_DATA"
TIMEOUT_SECONDS = 30  # to connect, and for any silence after that
MAX_ZIP_DEPTH = 3
HEAD_BYTES = 1024
# What hosts, proxies and login portals give in a file's place, often with status 200: how each begins,
# and the endings of files that rightly begin so.
NOT_DATA = {
    "empty": (rb"\Z", ()),
    "a Git LFS pointer": (rb"version https://git-lfs", ()),
    "a git-annex pointer": (rb"(\.\./)*(\.git)?/annex/objects/", ()),
    "a web page": (rb"<([!?]|html|head|meta|script|.*</)", (".htm", ".html", ".xml")),
    "a JSON message": (rb'\{\s*["}]', ("json", ".jsonl")),
    "a JSON error": (rb'\{\s*"errors?"\s*:\s*["{]', ()),
}


class DataUnavailable(InputError):
    """A file is not on this computer, and could not be downloaded."""


def cache_folder() -> Path:
    return platformdirs.user_cache_path("fairnessbench") / "data"


def data_folders() -> list[Path]:
    """Where data is kept outside the package, in the order it is looked up."""
    own = [Path(os.environ[VARIABLE]).expanduser().absolute()] if os.environ.get(VARIABLE) else []
    return [*own, cache_folder()]


def locate(name: str, url: str | None, member: str | None = None, first: Sequence[Path] = ()) -> Path:
    """The file `name`, from the folders `first`, then the data folders, then `url`.

    With `member`, the address holds a zip with that file inside, and the result goes through `unpack`.
    The result is compressed only if its own name says so. A bad file in the cache is downloaded again.
    """
    folders = [*first, *data_folders()]
    for folder, spelling in product(folders, _spellings(name, url, member)):
        if not (path := folder / spelling).is_file():
            continue
        try:
            _check(path, name, member if path.suffix == ".zip" else None)
        except ValueError as error:
            if url and folder == cache_folder():
                continue
            remedy = (
                f"Replace it with {url}, or move it away to have that downloaded" if url else "Replace it"
            )
            raise InputError(f"Cannot use {path}: {error}. {remedy}.") from error
        return path
    if url is None:
        raise DataUnavailable(f"{name} is in none of these folders: {', '.join(map(str, folders))}.")
    return _download(name, url, member)


def _published_name(name: str, url: str) -> Path:
    return Path(name).parent / PurePosixPath(unquote(urlsplit(url).path)).name


def _spellings(name: str, url: str | None, member: str | None) -> list[Path]:
    """Our name, gzipped or not, and the publisher's; each in the file's subfolder, or else without one."""
    paths = [Path(name), Path(name.removesuffix(".gz"))]
    if member:
        paths.append(Path(name).parent / member)
    if url:
        paths.append(_published_name(name, url))
    return [*paths, *(Path(path.name) for path in paths)]


def _download(name: str, url: str, member: str | None) -> Path:
    import pooch

    from fairnessbench.store.run_folder import replacing

    published = _published_name(name, url)
    target = cache_folder() / published
    print(f"Downloading {url}", file=sys.stderr)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as partial:
            pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT_SECONDS)(url, partial, None)
            _check(partial, name, member)
    except (OSError, ValueError) as error:
        raise DataUnavailable(
            f"{published.name} is not on this computer, and downloading it failed: {_reason(error)}. "
            f"Fetch {url} and save it as {data_folders()[0] / published}, "
            f"or set {VARIABLE} to a folder that holds it."
        ) from error
    return target


def _check(path: Path, name: str, member: str | None) -> None:
    """Raises ValueError if `path` is plainly not the file `name`, or not a zip that holds `member`."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES).lstrip(b"\xef\xbb\xbf \t\r\n")
    plain = name.lower().removesuffix(".gz")
    for kind, (beginning, endings) in NOT_DATA.items():
        if re.match(beginning, head, re.IGNORECASE | re.DOTALL) and not plain.endswith(endings):
            raise ValueError(f"the file was {kind}")
    if member:
        _read_member(path.read_bytes(), member)


def _reason(error: Exception) -> str:
    import requests

    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered with status {error.response.status_code}"
    if isinstance(error, requests.exceptions.SSLError):
        return "no secure connection could be made"
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "the server could not be reached"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the reply was cut short"
    return str(error)


def unpack(archive: Path, member: str | None) -> Path:
    """The file `member` of a zip, or of a zip within it. A file that is no zip stands for itself."""
    from fairnessbench.store.run_folder import write_atomically

    if not member or archive.suffix != ".zip":
        return archive
    try:
        content = _read_member(archive.read_bytes(), member)
        # Named by content, so that a replaced zip is never answered from the old one.
        target = cache_folder() / "unpacked" / hashlib.sha256(content).hexdigest()[:16] / member
        target.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(target, content, durable=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot unpack {archive}: {error}. Replace or delete it.") from error
    return target


def _read_member(archive: bytes, member: str) -> bytes:
    try:
        content = next(_find_in_zip(archive, member, MAX_ZIP_DEPTH), None)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError("the zip is damaged") from error
    if content is None:
        raise ValueError(f"the zip holds no {member}")
    return content


def _find_in_zip(archive: bytes, member: str, depth: int) -> Iterator[bytes]:
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        for entry in opened.namelist():
            name = PurePosixPath(entry).name
            if name == member:
                yield opened.read(entry)
            # macOS adds a "._" twin of each file, which is no zip whatever its name.
            elif depth > 1 and name.endswith(".zip") and not name.startswith("."):
                yield from _find_in_zip(opened.read(entry), member, depth - 1)
