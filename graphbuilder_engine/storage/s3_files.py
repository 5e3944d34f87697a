"""Files on S3 as Python's file objects, which make few requests."""

import io
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from graphbuilder_engine.cache import BoundedCache
from graphbuilder_engine.storage import behind, s3
from graphbuilder_engine.storage.s3_access import account
from graphbuilder_engine.storage.s3_parts import Multipart, Receipt

TAIL_BYTES = 1 << 19
_LEAST_AHEAD_BYTES, _MOST_AHEAD_BYTES = 1 << 16, 16 << 20
_PART_BYTES, _PARTS_OF_ONE_SIZE, _PARTS_IN_FLIGHT = 32 << 20, 1000, 2
_tails = BoundedCache(64 << 20)  # by path and ETag, as several steps of a build open each input file


class Download(io.RawIOBase):
    """The first request fetches the file's end, so a small file or a Parquet footer needs no other.

    Reads that follow each other fetch ever more ahead. All see the same version of the file.
    """

    def __init__(self, path: str, etag: str, tail_bytes: int) -> None:
        self._path, self._user = path, account()  # Arrow's threads would not know the caller's
        key = self._user, path, etag
        tail: s3.Range = _tails.find(key) or s3.get(path, f"-{tail_bytes}", etag)
        if etag:
            _tails.get(key, len(tail.data), lambda: tail)
        self._tail, self._size, self._etag = tail
        self._position, self._window, self._window_start, self._ahead = 0, b"", 0, _LEAST_AHEAD_BYTES

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        stop = self._size if size is None or size < 0 else min(self._position + size, self._size)
        tail_start, parts = self._size - len(self._tail), []
        while self._position < stop:
            if self._position >= tail_start:
                data, start = self._tail, tail_start
            else:
                if not 0 <= self._position - self._window_start < len(self._window):
                    self._fetch(stop, tail_start)
                data, start = self._window, self._window_start
            parts.append(data[self._position - start : stop - start])
            self._position += len(parts[-1])
        return b"".join(parts)

    def _fetch(self, stop: int, most: int) -> None:
        follows = self._window and self._position == self._window_start + len(self._window)
        self._ahead = min(4 * len(self._window), _MOST_AHEAD_BYTES) if follows else _LEAST_AHEAD_BYTES
        last = min(max(stop, self._position + self._ahead), most) - 1
        self._window = s3.get(self._path, f"{self._position}-{last}", self._etag, self._user).data
        self._window_start = self._position


class Upload(io.RawIOBase):
    """A small file is one request. A big one goes in parts while it is written, and appears when it is closed."""

    def __init__(self, path: str, is_held: bool = False) -> None:
        """One that is held waits for `publish` or `release`, whoever closes it."""
        self._path, self._user, self._is_held = path, account(), is_held
        self._unsent, self._size, self._has_failed = bytearray(), 0, False
        self._upload: Multipart | None = None
        self._pool = ThreadPoolExecutor(_PARTS_IN_FLIGHT)
        self._sending: deque[Future[Receipt]] = deque()
        self._sent: list[Receipt] = []

    def __del__(self) -> None:
        """What was never closed is not published."""

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        left = memoryview(data)
        left, size = left.cast("B") if left.nbytes else memoryview(b""), left.nbytes
        had_failed, self._has_failed = self._has_failed, True
        while left:
            # S3 takes at most 10,000 parts, so they grow.
            room = (_PART_BYTES << (len(self._sent) + len(self._sending)) // _PARTS_OF_ONE_SIZE) - len(self._unsent)
            self._unsent += left[:room]
            if left := left[room:]:
                self._send()
        self._size, self._has_failed = self._size + size, had_failed
        return size

    def close(self) -> None:
        if not self.closed:
            super().close()
            if not self._is_held:
                self.publish()

    def publish(self) -> None:
        if self._has_failed:
            self.release()
            return
        try:
            behind.send(self._path, len(self._unsent) + len(self._sending) * _PART_BYTES, self._finish)
        except BaseException:
            self.release()
            raise

    def _finish(self) -> None:
        try:
            if self._upload:
                self._send()
                self._upload.complete([*self._sent, *(part.result() for part in self._sending)], self._user)
                self._upload = None
            else:
                s3.put(self._path, self._unsent, self._user)
        finally:
            self.release()

    def release(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._unsent, unfinished, self._upload = bytearray(), self._upload, None
        if unfinished:
            unfinished.abort(self._user)

    def _send(self) -> None:
        self._upload = self._upload or Multipart.start(self._path, self._user)
        if len(self._sending) == _PARTS_IN_FLIGHT:
            self._sent.append(self._sending.popleft().result())
        number = len(self._sent) + len(self._sending) + 1
        self._sending.append(self._pool.submit(self._upload.send, number, self._unsent, self._user))
        self._unsent = bytearray()
