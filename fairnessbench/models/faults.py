"""What a server's error means: try again, give up on the request, or give up on the model."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from fairnessbench.models.base import ContextOverflow, ModelError, ModelUnavailable
from fairnessbench.models.keys import redact

_QUOTA = r"insufficient_quota|credit balance is too low|RequestsPerDay"
_BAD_KEY = r"API_KEY_INVALID|API key not valid|pass a valid API key"  # Gemini answers these with a 400
_OVERFLOW = (
    r"context_length_exceeded|maximum context length|prompt is too long|input token count.*exceeds"
    r"|exceeds? (the )?(available )?context|the model takes at most|maximum model length"
)
_NO_TOOLS = (
    r"not support (tool|function)|(tools?|tool use|(tool|function) calling) (is|are) not (supported|enabled)"
    r"|enable-auto-tool-choice|--jinja"
)
_BAD_SETTING = r"temperature|max_(completion_|output_)?tokens"


class Transient(Exception):
    """A fault that another attempt may not meet."""

    def __init__(self, reason: str, *, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.retry_after = retry_after


def classify(status: int, body: object, headers: Mapping[str, str]) -> Exception:
    """A status of 200 is an error sent in place of a reply, or in the middle of a stream."""
    text = body if isinstance(body, str) else json.dumps(body)
    said = f"HTTP {status}: {excerpt(_message(body) or text)}"

    def mentions(pattern: str) -> bool:
        return bool(re.search(pattern, text, re.IGNORECASE))

    if status == 402 or mentions(_QUOTA):
        return ModelUnavailable(f"the quota is spent ({said})")
    if status in (401, 403) or mentions(_BAD_KEY):
        return ModelUnavailable(
            f"access was refused. Check the key; a --base-url server needs --api-key-env ({said})"
        )
    if status == 404:
        return ModelUnavailable(f"not found. Check the model's name and the URL ({said})")
    if status == 429 and mentions("Request too large"):
        return ModelError(f"one request exceeds the account's rate limit ({said})")
    if status != 429 and (status == 413 or mentions(_OVERFLOW)):
        return ContextOverflow(said)
    if mentions(_NO_TOOLS):
        return ModelUnavailable(f"the server does not take tools. Use --tool-protocol text ({said})")
    if status in (200, 408, 409, 429) or status >= 500:
        return Transient(said, status=status, retry_after=_retry_after(headers))
    if mentions(_BAD_SETTING):
        return ModelUnavailable(f"a setting was refused ({said})")
    return ModelError(said)


def excerpt(text: str) -> str:
    """One printable line. Keys go first, so that the cut cannot leave half of one."""
    return " ".join("".join(c if c.isprintable() else " " for c in redact(text)[:400]).split())


def _message(body: object) -> str:
    if isinstance(body, dict):
        return _message(body.get("error") or body.get("message") or body.get("detail"))
    return body if isinstance(body, str) else ""


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    try:
        return max(0.0, float(value))
    except ValueError:
        try:
            return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
        except ValueError:
            return None
