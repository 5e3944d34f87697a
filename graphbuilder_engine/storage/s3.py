"""Requests to S3. A path is BUCKET/KEY, and every failure is an OSError that says what to do."""

import contextlib
import errno
import itertools
import os
import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pyarrow import fs

from graphbuilder_engine.storage.behind import settle
from graphbuilder_engine.storage.s3_access import ATTEMPTS, ENCRYPTION, TIMEOUT, Account, account, forget_accounts

S3 = "s3://"
FOLDER_MARK = "_$folder$"  # EMR and Hadoop's older connectors put an empty NAME_$folder$ beside each folder
_CREATE_ATTEMPTS = 3
_PAGE_KEYS, _PROBED_KEYS = 1000, 50
_COPIED_BYTES = 1 << 30  # by one request. S3's limit is 5 GB
_WRONG_KEYS = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "InvalidTokenId"}


class ObjectInfo(fs.FileInfo):
    """A listing gives each file's ETag, which spares a request for its version."""

    etag = ""


class Range(NamedTuple):
    data: bytes
    size: int
    """Of the whole file."""
    etag: str


class Refused(PermissionError):
    """The credentials are good, but a policy forbids the request."""


def not_found(uri: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), uri)


def address(path: str) -> dict[str, str]:
    bucket, _, key = path.partition("/")
    return {"Bucket": bucket, "Key": key}


@contextlib.contextmanager
def explained(verb: str, path: str, user: Account) -> Iterator[None]:
    from botocore import exceptions

    try:
        yield
    except exceptions.ClientError as error:
        raise _from_answer(verb, path, user, error.response) from error
    except exceptions.SSLError as error:
        remedy = "If a private authority signed the server's certificate, name its PEM file in AWS_CA_BUNDLE."
        raise OSError(f"Could not {verb} {S3}{path}: {error}. {remedy}") from error
    except exceptions.ReadTimeoutError as error:
        raise TimeoutError(f"Could not {verb} {S3}{path}: S3 did not answer in time. Raise {TIMEOUT}.") from error
    except exceptions.BotoCoreError as error:
        raise ConnectionError(f"Could not {verb} {S3}{path}: {error}") from error


def _from_answer(verb: str, path: str, user: Account, answer: dict[str, Any]) -> OSError:
    code, status = answer["Error"].get("Code"), answer.get("ResponseMetadata", {}).get("HTTPStatusCode")
    said = f"Could not {verb} {S3}{path}: S3 answered {code} ({str(answer['Error'].get('Message')).rstrip('.')})."
    if code == "NoSuchBucket" and verb == "write":
        return OSError(f"{said} Create the bucket, or check its name.")
    if status == 404 and code != "NoSuchUpload":
        return not_found(S3 + path)
    if status == 412 and verb == "read":
        return OSError(f"{S3}{path} changed during the job. Start it again once the file is complete.")
    if code in _WRONG_KEYS:
        return PermissionError(f"{said} Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN.")
    if status != 403:
        return (ConnectionError if (status or 500) >= 500 else OSError)(said)
    if not user.credentials:
        forget_accounts()
        return Refused(f"{said} No credentials were found. Give this machine a role, or set the AWS_* variables.")
    if verb == "write" and not user.encryption:
        return Refused(f"{said} Check the policy. If the bucket demands a KMS key, set {ENCRYPTION} to its ARN.")
    return Refused(f"{said} Check the policies of the role, the bucket and its KMS key.")


def _pages(bucket: str, prefix: str, recursive: bool, keys: int = _PAGE_KEYS) -> Iterator[dict[str, Any]]:
    """A page may be empty although more follow."""
    settle()
    user = account()
    query = {"Bucket": bucket, "Prefix": prefix, "MaxKeys": keys} | ({} if recursive else {"Delimiter": "/"})
    while True:
        with explained("list", f"{bucket}/{prefix}", user):
            page = user.client.list_objects_v2(**query)
        yield page
        if not page.get("IsTruncated"):
            return
        query["ContinuationToken"] = page["NextContinuationToken"]


def _inside(path: str) -> tuple[str, str]:
    bucket, _, key = path.rstrip("/").partition("/")
    return bucket, key and f"{key}/"


def _file(path: str, size: int, fields: dict[str, Any]) -> ObjectInfo:
    found = ObjectInfo(path, fs.FileType.File, mtime=fields["LastModified"], size=size)
    found.etag = fields["ETag"].strip('"')
    return found


def head(path: str) -> ObjectInfo:
    settle(path)
    with explained("read", path, user := account()):
        answer = user.client.head_object(**address(path))
    return _file(path, answer["ContentLength"], answer)


def info(path: str) -> fs.FileInfo:
    """One listing tells a file from a folder and from nothing, where a HEAD would need a listing after it."""
    bucket, _, key = path.rstrip("/").partition("/")

    with contextlib.suppress(FileNotFoundError):  # no such bucket
        try:
            for page in _pages(bucket, key, False, _PROBED_KEYS):
                files = {fields["Key"]: fields for fields in page.get("Contents", [])}
                folders = [fields["Prefix"] for fields in page.get("CommonPrefixes", [])]
                if key in files:
                    return _file(path, files[key]["Size"], files[key])
                if not key or f"{key}/" in (*folders, *files) or key + FOLDER_MARK in files:
                    return fs.FileInfo(path, fs.FileType.Directory)
                if max((*files, *folders), default="") > f"{key}/":
                    break
        except Refused:
            if not key:
                raise
            return _info_under_narrow_policy(path)
    return fs.FileInfo(path, fs.FileType.NotFound)


def _info_under_narrow_policy(path: str) -> fs.FileInfo:
    """A policy may allow listing `in/` but not `in`, or reading but no listing at all."""
    with contextlib.suppress(Refused, FileNotFoundError):
        return head(path)
    is_folder = any(page.get("Contents") for page in _pages(*_inside(path), True, 1))
    return fs.FileInfo(path, fs.FileType.Directory if is_folder else fs.FileType.NotFound)


def listing(path: str, recursive: bool) -> list[fs.FileInfo]:
    """What a folder holds. A folder without a name, as in `in//a.csv`, counts as part of the one above it."""
    bucket, prefix = _inside(path)
    files, folders, waiting = [], set[str](), [prefix]
    with contextlib.suppress(FileNotFoundError):  # no such bucket
        while waiting:
            for page in _pages(bucket, start := waiting.pop(), recursive):
                for name in (fields["Prefix"] for fields in page.get("CommonPrefixes", [])):
                    (waiting.append if name == f"{start}/" else folders.add)(name)
                for fields in page.get("Contents", []):
                    if not (key := fields["Key"]).endswith("/"):
                        files.append(_file(f"{bucket}/{key}", fields["Size"], fields))
                    while len(key := key.rpartition("/")[0]) > len(prefix):
                        folders.add(key)
    names = {name.rstrip("/") for name in folders} - {prefix.rstrip("/")}
    return [*files, *(fs.FileInfo(f"{bucket}/{name}", fs.FileType.Directory) for name in names)]


def get(path: str, byte_range: str = "", etag: str = "", user: Account | None = None) -> Range:
    """`byte_range` is as in HTTP: 0-99, or -100 for the end. With `etag`, a file that has changed is an error."""
    from botocore import exceptions

    settle(path)
    user = user or account()
    query = address(path) | ({"Range": f"bytes={byte_range}"} if byte_range else {})
    try:
        with explained("read", path, user):
            for attempt in itertools.count(1):
                try:
                    answer = user.client.get_object(**query, **({"IfMatch": f'"{etag}"'} if etag else {}))
                except exceptions.ClientError as error:
                    if error.response["Error"].get("Code") != "InvalidRange" or not query.pop("Range", None):
                        raise
                    continue  # an empty file has no range
                try:
                    data = answer["Body"].read()
                except (exceptions.HTTPClientError, exceptions.IncompleteReadError):  # boto3 retries only the headers
                    if attempt >= ATTEMPTS:
                        raise
                    continue
                size = int(answer.get("ContentRange", "").rpartition("/")[2] or len(data))
                break
    except Refused:
        # S3 tells that a file is missing only to those who may list the whole bucket.
        with contextlib.suppress(Refused):
            if not info(path).is_file:
                raise not_found(S3 + path) from None
        raise
    return Range(data, size, answer["ETag"].strip('"'))


def put(path: str, data: bytes | bytearray, user: Account, **conditions: str) -> None:
    with explained("write", path, user):
        user.client.put_object(**address(path), Body=data, **user.encryption, **conditions)


def create_once(path: str, data: bytes) -> bool:
    settle()
    for attempt in range(_CREATE_ATTEMPTS):
        try:
            put(path, data, account(), IfNoneMatch="*")
            return True
        except OSError as error:
            failure = error
        # Even a 412 may answer the retry of our own PUT, so only the content tells who won.
        with contextlib.suppress(FileNotFoundError):
            return get(path).data == data
        if isinstance(failure, PermissionError):
            break
        time.sleep(0.2 * 2**attempt)
    raise failure


def copy(source: str, target: str) -> None:
    """Inside S3, and a big file in parts."""
    from boto3.s3.transfer import TransferConfig

    settle(source)
    user, parts = account(), TransferConfig(multipart_threshold=_COPIED_BYTES, multipart_chunksize=_COPIED_BYTES)
    with explained("write", target, user):
        user.client.copy(address(source), **address(target), ExtraArgs=dict(user.encryption), Config=parts)


def delete(paths: Iterable[str]) -> None:
    """Files, a thousand to a request."""
    settle()
    user = account()
    for bucket, own in itertools.groupby(sorted(paths), lambda path: path.partition("/")[0]):
        keys = [{"Key": path.partition("/")[2]} for path in own]
        for batch in (keys[start : start + _PAGE_KEYS] for start in range(0, len(keys), _PAGE_KEYS)):
            with contextlib.suppress(FileNotFoundError), explained("delete", f"{bucket}/{batch[0]['Key']}", user):
                answer = user.client.delete_objects(Bucket=bucket, Delete={"Objects": batch, "Quiet": True})
                for error in answer.get("Errors", []):
                    if error["Code"] != "NoSuchKey":
                        raise _from_answer("delete", f"{bucket}/{error['Key']}", user, {"Error": error})


def delete_folder(path: str) -> None:
    """With the markers that stand for its empty folders."""
    bucket, prefix = _inside(path)
    delete(f"{bucket}/{fields['Key']}" for page in _pages(bucket, prefix, True) for fields in page.get("Contents", []))
