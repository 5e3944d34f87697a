"""A file that goes to S3 in parts, from one task or from many."""

import contextlib
from typing import Any, NamedTuple

from graphbuilder_engine.storage import s3
from graphbuilder_engine.storage.s3_access import Account

LEAST_PART_BYTES, MOST_PARTS = 5 << 20, 10_000
Receipt = dict[str, Any]


class Multipart(NamedTuple):
    """It holds no credentials, so it travels to workers. Parts are numbered from 1."""

    path: str
    upload: dict[str, str]
    checksum: dict[str, str]

    @classmethod
    def start(cls, path: str, user: Account, has_copies: bool = False) -> "Multipart":
        """MinIO copies no part into an upload that demands checksums."""
        wants_checksums = not has_copies and user.client.meta.config.request_checksum_calculation == "when_supported"
        where, checksum = s3.address(path), {"ChecksumAlgorithm": "CRC32"} if wants_checksums else {}
        with s3.explained("write", path, user):
            started = user.client.create_multipart_upload(**where, **user.encryption, **checksum)
        return cls(path, where | {"UploadId": started["UploadId"]}, checksum)

    def send(self, number: int, data: bytes | bytearray, user: Account) -> Receipt:
        with s3.explained("write", self.path, user):
            answer = user.client.upload_part(**self.upload, PartNumber=number, Body=data, **self.checksum)
        return _receipt(answer | {"PartNumber": number})

    def copy(self, number: int, source: str, offset: int, size: int, user: Account) -> None:
        """Inside S3, which does that only from a file of over LEAST_PART_BYTES."""
        copied = {"CopySource": s3.address(source), "CopySourceRange": f"bytes={offset}-{offset + size - 1}"}
        with s3.explained("write", self.path, user):
            user.client.upload_part_copy(**self.upload, PartNumber=number, **copied)

    def receipts(self, user: Account) -> list[Receipt]:
        """As S3 has them now. Sending a part again may change its receipt."""
        with s3.explained("write", self.path, user):
            pages = user.client.get_paginator("list_parts").paginate(**self.upload)
            return [_receipt(part) for page in pages for part in page["Parts"]]

    def complete(self, receipts: list[Receipt], user: Account) -> None:
        with s3.explained("write", self.path, user):
            user.client.complete_multipart_upload(**self.upload, MultipartUpload={"Parts": receipts})

    def abort(self, user: Account) -> None:
        """Its parts would be paid for, and no listing shows them."""
        with contextlib.suppress(OSError), s3.explained("write", self.path, user):
            user.client.abort_multipart_upload(**self.upload)


def _receipt(answer: dict[str, Any]) -> Receipt:
    return {name: answer[name] for name in ("PartNumber", "ETag", "ChecksumCRC32") if name in answer}
