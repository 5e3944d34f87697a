"""Files in a local folder or on S3: the only thing that tasks share."""

import contextlib
import errno
import functools
import os
import posixpath
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import xxhash
from pyarrow import fs

from graphbuilder_engine.errors import GraphBuilderError

S3 = "s3://"
_S3_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE")
_CREATE_ATTEMPTS = 8
_CREATE_TIMEOUT_SECONDS = 10
_CHECKSUM_BYTES = 8
_MOST_CHECKED = 1 << 16
_checked: set[tuple[str, int, int]] = set()  # the `_stamp` of local files that this process knows to be whole
_own_variables: ContextVar[Mapping[str, str]] = ContextVar("s3_variables")


class DamagedFileError(GraphBuilderError):
    """A stored file is missing, or is not what was written."""

    def __init__(self, file: "Location", problem: str) -> None:
        super().__init__(file, problem)
        self.file, self.problem = file, problem

    def __str__(self) -> str:
        return f"{self.file} {self.problem}"


def unique_name() -> str:
    return uuid.uuid4().hex[:16]


def resolve(uri: str | os.PathLike[str], start: str = ".") -> str:
    """An absolute path or an s3:// URI; a relative path starts at `start`."""
    text = os.fspath(uri).removeprefix("file://")
    scheme, found, rest = text.partition("://")
    if not found and start.startswith(S3) and not text.startswith(("/", "~")):
        return S3 + posixpath.normpath(f"{start.removeprefix(S3)}/{text}")
    if not found:
        return os.path.abspath(Path(start) / Path(text).expanduser())  # noqa: PTH100 - links stay as written
    if scheme not in ("s3", "s3a"):
        raise GraphBuilderError(f"{scheme}:// is not a supported store. Use a local path or an s3:// URI.")
    if "@" in rest.partition("/")[0] or ":" in rest.partition("/")[0]:
        raise GraphBuilderError(
            "An s3:// URI must not hold credentials or a port. Set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and "
            "AWS_ENDPOINT_URL in the environment instead."
        )
    return S3 + rest.rstrip("/")


@contextlib.contextmanager
def reading_s3_with(variables: Mapping[str, str]) -> Iterator[None]:
    """In this thread, these AWS_* variables go before the environment's: a server reads for many accounts at once."""
    token = _own_variables.set(variables)
    try:
        yield
    finally:
        _own_variables.reset(token)


def _s3_variable(*names: str) -> str | None:
    return next(
        filter(None, (variables.get(name) for variables in (_own_variables.get({}), os.environ) for name in names)),
        None,
    )


def _s3_endpoint() -> str | None:
    return _s3_variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")


def _s3_credentials() -> int:
    """Tells one set of credentials from another, for the caches of clients."""
    return hash((*map(os.environ.get, _S3_VARIABLES), *_own_variables.get({}).items()))


@functools.lru_cache(maxsize=16)
def _s3_client(region: str, endpoint: str | None, _credentials: int) -> Any:
    """For the conditional write, which pyarrow lacks."""
    import boto3
    from botocore.config import Config

    config = Config(region_name=region, read_timeout=_CREATE_TIMEOUT_SECONDS)
    return boto3.Session().client("s3", endpoint_url=endpoint, config=config)


@functools.lru_cache(maxsize=16)
def _s3_filesystem(bucket: str, endpoint: str | None, _credentials: int) -> fs.FileSystem:
    if endpoint:
        region = _s3_variable("AWS_REGION", "AWS_DEFAULT_REGION") or "us-east-1"
    else:
        region = fs.resolve_s3_region(bucket)
    own = _own_variables.get({})
    return fs.S3FileSystem(
        access_key=own.get("AWS_ACCESS_KEY_ID"),
        secret_key=own.get("AWS_SECRET_ACCESS_KEY"),
        session_token=own.get("AWS_SESSION_TOKEN") or None,
        endpoint_override=endpoint,
        region=region,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=5),
        allow_delayed_open=True,  # a small file is then one request instead of three
    )


@dataclass(frozen=True, order=True)
class Location:
    """A file or folder. It holds only its URI, so it travels to workers without credentials."""

    uri: str

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.uri.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.uri

    @property
    def is_local(self) -> bool:
        return not self.uri.startswith(S3)

    @property
    def path(self) -> str:
        return self.uri.removeprefix(S3)

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.uri.rpartition("/")[0] or "/")

    @property
    def filesystem(self) -> fs.FileSystem:
        if self.is_local:
            return fs.LocalFileSystem()
        return _s3_filesystem(self.path.partition("/")[0], _s3_endpoint(), _s3_credentials())

    def info(self) -> fs.FileInfo:
        return self.filesystem.get_file_info(self.path)

    def exists(self) -> bool:
        return self.info().type != fs.FileType.NotFound

    def children(self, recursive: bool = False) -> list[tuple["Location", fs.FileInfo]]:
        """What the folder holds, sorted by name; nothing if there is no such folder."""
        with self._named():
            found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True, recursive=recursive))
        prefix = "" if self.is_local else S3
        return [(Location(prefix + info.path), info) for info in sorted(found, key=lambda info: info.path)]

    def files(self) -> list["Location"]:
        return [child for child, info in self.children(recursive=True) if info.is_file]

    def open(self) -> pa.NativeFile:
        with self._named():
            return self.filesystem.open_input_file(self.path)

    def read(self) -> bytes:
        with self._vanishing(), self.open() as file:
            return file.read()

    def read_buffer(self) -> pa.Buffer:
        """A local file is mapped, and so costs nothing until it is touched."""
        with self._vanishing(), pa.memory_map(self.path) if self.is_local else self.open() as file:
            return file.read_buffer()

    @contextlib.contextmanager
    def _named(self) -> Iterator[None]:
        """pyarrow's error names the file only in its text. Callers look at `filename`."""
        try:
            yield
        except FileNotFoundError as error:
            raise self._not_found() from error

    @contextlib.contextmanager
    def _vanishing(self) -> Iterator[None]:
        """On S3 a file can be deleted while it is open, and pyarrow's error for that is no FileNotFoundError."""
        try:
            yield
        except OSError as error:
            if isinstance(error, FileNotFoundError) or not self.exists():
                raise self._not_found() from error
            raise

    def _not_found(self) -> FileNotFoundError:
        return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.uri)

    def create(self, compression: str | None = None) -> pa.NativeFile:
        if self.is_local:
            Path(self.path).parent.mkdir(parents=True, exist_ok=True)
        with self._named():
            return self.filesystem.open_output_stream(self.path, compression=compression)

    def write(self, data: bytes | pa.Buffer, durable: bool = False) -> None:
        with self.create() as file:
            file.write(data)
        if durable and self.is_local:
            _sync(self.path)

    def write_table(self, table: pa.Table) -> None:
        """Write scratch data as Arrow IPC and its checksum, compressed only where it crosses a network."""
        options = pa.ipc.IpcWriteOptions(compression=None if self.is_local else "lz4", use_threads=False)
        with self.create() as file:
            sink = file if self.is_local else pa.BufferOutputStream()
            with pa.ipc.new_file(sink, table.schema, options=options) as writer:
                writer.write_table(table)
            if self.is_local:
                data = self.read_buffer()
            else:
                file.write(data := sink.getvalue())
            file.write(xxhash.xxh3_64_digest(data))
        self.has_checksum(lambda: True)

    def read_table(self, columns: list[str] | None = None) -> pa.Table:
        stored = self.read_buffer()
        data, checksum = stored[:-_CHECKSUM_BYTES], stored[-_CHECKSUM_BYTES:].to_pybytes()
        if not self.has_checksum(lambda: xxhash.xxh3_64_digest(data) == checksum):
            raise DamagedFileError(self, "was altered after it was written. Check the disk, and run the command again.")
        reader = pa.ipc.open_file(data, options=pa.ipc.IpcReadOptions(use_threads=False))
        if columns and not self.is_local:  # so that the others are not decompressed
            fields = list(map(reader.schema.get_field_index, columns))
            reader = pa.ipc.open_file(data, options=pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields))
        return reader.read_all().select(columns or reader.schema.names)

    def has_checksum(self, matches: Callable[[], bool]) -> bool:
        """Ask `matches`, unless this is a local file that has not changed since it last said yes."""
        if not self.is_local:
            return matches()
        if (stamp := _stamp(self.path)) not in _checked:
            if not matches():
                return False
            if len(_checked) >= _MOST_CHECKED:
                _checked.clear()
            _checked.add(stamp)
        return True

    def create_once(self, data: bytes) -> bool:
        """Atomically create the file unless it exists; say whether it now holds `data`, which must be unique."""
        if not self.is_local:
            return self._create_once_on_s3(data)
        draft = self.parent / f".{unique_name()}"
        try:
            draft.write(data, durable=True)
            os.link(draft.path, self.path)
        except FileExistsError:
            # NFS sends a request again when its answer is lost, and then reports its own link as being in the way.
            with contextlib.suppress(FileNotFoundError):
                return self.read() == data
            return False
        finally:
            draft.delete()
        _sync(self.parent.path)
        return True

    def _create_once_on_s3(self, data: bytes) -> bool:
        from botocore.exceptions import BotoCoreError, ClientError

        client = _s3_client(self.filesystem.region, _s3_endpoint(), _s3_credentials())
        bucket, _, key = self.path.partition("/")
        for attempt in range(_CREATE_ATTEMPTS):
            try:
                client.put_object(Bucket=bucket, Key=key, Body=data, IfNoneMatch="*")
                return True
            except (BotoCoreError, ClientError) as error:
                failure = error
            # Even a 412 may answer the retry of our own PUT, so only the content tells who won.
            with contextlib.suppress(FileNotFoundError):
                return self.read() == data
            time.sleep(0.05 * 2**attempt)
        raise OSError(f"Could not write {self}: {failure}")

    def delete(self) -> None:
        """Remove the file, or the folder with all that it holds. What is gone already is no error."""
        with contextlib.suppress(FileNotFoundError):
            if self.info().is_file:
                self.filesystem.delete_file(self.path)
            elif self.is_local:
                shutil.rmtree(self.path, ignore_errors=True)
            elif self.exists():
                self.filesystem.delete_dir(self.path)


def _stamp(path: str) -> tuple[str, int, int]:
    status = Path(path).stat()
    return path, status.st_size, status.st_ctime_ns


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
