"""A file or folder, on a disk or on S3, and what can be done with it."""

import contextlib
import errno
import os
import posixpath
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import xxhash
from pyarrow import fs

from graphbuilder_engine.cache import BoundedCache
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import ahead, s3
from graphbuilder_engine.storage.behind import UNIQUE_NAME, send
from graphbuilder_engine.storage.s3 import FOLDER_MARK, S3
from graphbuilder_engine.storage.s3_access import account
from graphbuilder_engine.storage.s3_files import TAIL_BYTES, Download, Upload

_NO_HARD_LINKS = {errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.EMLINK}
_CHECKSUM_BYTES = 8
_MOST_CHECKED = 1 << 16
_written = BoundedCache(2 << 30)  # of the local disk, for copies of the tables that this process sent to S3
_checked: set[tuple[str, int, int]] = set()  # the `_stamp` of local files that this process knows to be whole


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
    def bucket(self) -> str:
        return self.path.partition("/")[0]

    @property
    def filesystem(self) -> fs.FileSystem:
        """For libraries that read by themselves. It must not write, as it knows nothing of encryption."""
        return fs.LocalFileSystem() if self.is_local else account().filesystem(self.bucket)

    def info(self) -> fs.FileInfo:
        return self.filesystem.get_file_info(self.path) if self.is_local else s3.info(self.path)

    def exists(self) -> bool:
        return self.info().type != fs.FileType.NotFound

    def children(self, recursive: bool = False) -> list[tuple["Location", fs.FileInfo]]:
        """What the folder holds, sorted by name; nothing if there is no such folder."""
        if self.is_local:
            with self._named():
                selector = fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
                found = self.filesystem.get_file_info(selector)
        else:
            found = s3.listing(self.path, recursive)
        prefix, found = "" if self.is_local else S3, sorted(found, key=lambda info: info.path)
        return [(Location(prefix + info.path), info) for info in found if not _marks_folder(info)]

    def files(self) -> list["Location"]:
        return [child for child, info in self.children(recursive=True) if info.is_file]

    def open(self, etag: str = "", tail_bytes: int = TAIL_BYTES) -> pa.NativeFile:
        """On S3, this fetches the file's tail, and reading fails if the file's ETag is not the given one."""
        if not self.is_local:
            return pa.PythonFile(Download(self.path, etag, tail_bytes), "r")
        with self._named():
            return self.filesystem.open_input_file(self.path)

    def read(self) -> bytes:
        if not self.is_local:
            return s3.get(self.path).data
        with self._named(), self.open() as file:
            return file.read()

    def read_buffer(self) -> pa.Buffer:
        """A local file is mapped, and so costs nothing until it is touched."""
        if not self.is_local:
            return pa.py_buffer(self.read())
        with self._named(), pa.memory_map(self.path) as file:
            return file.read_buffer()

    def read_before(self, series: "Location", following: Iterable[tuple["Location", int]]) -> pa.Buffer:
        """As `read_buffer` on S3, where tasks will probably go on to these files of `series`, with these sizes."""
        later = ((file.path, size) for file, size in following)
        return pa.py_buffer(ahead.read(self.path, series.path, later, lambda path: s3.get(path).data))

    def read_range(self, offset: int, size: int) -> pa.Buffer:
        """Of at least one byte. It is one request to S3, and a local file is mapped."""
        if not self.is_local:
            return pa.py_buffer(s3.get(self.path, f"{offset}-{offset + size - 1}").data)
        return self.read_buffer()[offset : offset + size]

    @contextlib.contextmanager
    def _named(self) -> Iterator[None]:
        """pyarrow's error names the file only in its text. Callers look at `filename`."""
        try:
            yield
        except OSError as error:
            if isinstance(error, FileNotFoundError) or not self.exists():
                raise s3.not_found(self.uri) from error
            raise

    def make_parent(self) -> None:
        """The folders that lead to this local file."""
        try:
            Path(self.path).parent.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError):
            for above in Path(self.path).parents:
                if os.path.lexists(above) and not above.is_dir():
                    raise NotADirectoryError(
                        f"{above} is not a folder, so nothing can be written in it. Choose another place."
                    ) from None
            raise

    def create(self, compression: str | None = None) -> pa.NativeFile:
        if not self.is_local:
            return _stream(Upload(self.path), compression)
        self.make_parent()
        try:
            return self.filesystem.open_output_stream(self.path, compression=compression)
        except FileNotFoundError as error:
            raise s3.not_found(self.uri) from error

    @contextlib.contextmanager
    def upload(self, compression: str | None = None) -> Iterator[pa.NativeFile]:
        """As `create` on S3, but after an error nothing appears."""
        upload = Upload(self.path, is_held=True)
        try:
            with _stream(upload, compression) as file:
                yield file
        except BaseException:
            upload.release()
            raise
        upload.publish()

    def write(self, data: bytes | pa.Buffer, durable: bool = False) -> None:
        with self.create() as file:
            file.write(data)
        if durable and self.is_local:
            send(self.path, 0, lambda: _sync(self.path))  # a task need not wait for the disk after each file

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
            file.write(checksum := xxhash.xxh3_64_digest(data))
        if not self.is_local and UNIQUE_NAME.search(self.uri):  # such a file never changes
            with contextlib.suppress(OSError):  # the disk has no room
                _written.get(self.uri, data.size, lambda: mapped_copy(data, checksum))
        self.has_checksum(lambda: True)

    def read_table(self, columns: list[str] | None = None) -> pa.Table:
        stored = _written.find(self.uri) or self.read_buffer()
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
            return s3.create_once(self.path, data)
        draft = self.parent / f".{unique_name()}"
        try:
            draft.write(data, durable=True)
            _link(draft, self)
        except FileExistsError:
            # NFS sends a request again when its answer is lost, and then reports its own link as being in the way.
            with contextlib.suppress(FileNotFoundError):
                return self.read() == data
            return False
        finally:
            draft.delete()
        _sync(self.parent.path)
        return True

    def move_to(self, target: "Location") -> None:
        """Within one disk, or within S3. It replaces the target in one step."""
        if self.is_local:
            target.make_parent()
            self.filesystem.move(self.path, target.path)
        else:
            s3.copy(self.path, target.path)
            s3.delete([self.path])

    def delete(self) -> None:
        """Remove the file, or the folder with all that it holds. What is gone already is no error."""
        with contextlib.suppress(FileNotFoundError):
            if (info := self.info()).is_file:
                delete_files([self])
            elif self.is_local:
                shutil.rmtree(self.path, ignore_errors=True)
            elif info.type == fs.FileType.Directory:
                s3.delete_folder(self.path)


def delete_files(files: Iterable[Location]) -> None:
    """For what is known to be files. On S3, a thousand take one request."""
    remote = []
    for file in files:
        if file.is_local:
            Path(file.path).unlink(missing_ok=True)
        else:
            remote.append(file.path)
    if remote:
        s3.delete(remote)


def mapped_copy(*parts: bytes | pa.Buffer) -> pa.Buffer:
    """In a temporary file that has no name, and goes with the buffer."""
    with tempfile.NamedTemporaryFile(prefix="graphbuilder-") as copy:
        copy.writelines(parts)
        copy.flush()
        return Location(copy.name).read_buffer()


def _stream(upload: Upload, compression: str | None) -> pa.NativeFile:
    file = pa.PythonFile(upload, "w")
    return pa.CompressedOutputStream(file, compression) if compression else file


def _marks_folder(info: fs.FileInfo) -> bool:
    """Also on a disk, as a copy of a bucket brings these files along."""
    return info.size == 0 and info.path.endswith(FOLDER_MARK)


def _link(draft: Location, file: Location) -> None:
    try:
        os.link(draft.path, file.path)
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        raise GraphBuilderError(
            f"{file.parent} is on a file system without hard links, such as exFAT or a mounted bucket, and a commit "
            "needs one. Keep the graph on another disk, or name the bucket itself as s3://BUCKET/PREFIX."
        ) from None


def _stamp(path: str) -> tuple[str, int, int]:
    status = Path(path).stat()
    return path, status.st_size, status.st_ctime_ns


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
