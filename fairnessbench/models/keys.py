"""Where API keys come from, and how they are kept out of messages."""

import os
import re
from pathlib import Path

from fairnessbench.errors import InputError

_SOURCES = {
    "openai": (["OPENAI_API_KEY"], "openai_api_key.txt"),
    "anthropic": (["ANTHROPIC_API_KEY"], "claude_api_key.txt"),
    "gemini": (["GEMINI_API_KEY", "GOOGLE_API_KEY"], "gemini_api_key.txt"),
}
_CHECKOUT = Path(__file__).resolve().parents[2]
_SHORTEST_SECRET = 8  # shorter ones are stand-ins such as "EMPTY", and hiding them would mangle ordinary text
_in_use: set[str] = set()


def key_files() -> list[Path]:
    """The key files that exist, those in the current folder first."""
    folders = dict.fromkeys([Path.cwd(), _CHECKOUT])
    return [folder / name for folder in folders for _, name in _SOURCES.values() if (folder / name).is_file()]


def provider_key(provider: str) -> str:
    variables, file_name = _SOURCES[provider]
    for variable in variables:
        if os.environ.get(variable, "").strip():
            return variable_key(variable)
    for path in key_files():
        if path.name == file_name:
            return _checked(_read(path), str(path))
    raise InputError(f"No key for {provider}: set {variables[0]}, or save it in {Path.cwd() / file_name}.")


def variable_key(variable: str) -> str:
    if variable not in os.environ:
        # The name is not repeated, since people paste the key itself in its place.
        raise InputError("--api-key-env takes the name of an environment variable, and that one is not set.")
    return _checked(os.environ[variable].strip(), variable)


def redact(text: str) -> str:
    """Hide every key that is in use or in one of the usual variables."""
    usual = {os.environ.get(name, "").strip() for names, _ in _SOURCES.values() for name in names}
    for key in sorted(_in_use | usual, key=len, reverse=True):
        if len(key) >= _SHORTEST_SECRET:
            text = text.replace(key, "[key hidden]")
    return text


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _checked(key: str, source: str) -> str:
    if not re.fullmatch(r"[!-~]+", key) or re.search(r"""["'\\]|API_KEY=""", key):
        raise InputError(
            f"{source} must hold the key alone: one line of plain text, without spaces or quotes."
        )
    _in_use.add(key)
    return key
