"""Keep the start and the end of a stream of any length."""


class CappedOutput:
    def __init__(self, limit: int) -> None:
        self._head_limit, self._tail_limit = limit // 2, limit - limit // 2
        self._head, self._tail = bytearray(), bytearray()
        self._cut = 0

    def add(self, chunk: bytes) -> None:
        room = self._head_limit - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        excess = max(0, len(self._tail) - self._tail_limit)
        del self._tail[:excess]
        self._cut += excess

    def text(self) -> str:
        notice = f"\n[... {self._cut:,} bytes of output cut ...]\n" if self._cut else ""
        return (self._head + notice.encode() + self._tail).decode(errors="replace")
