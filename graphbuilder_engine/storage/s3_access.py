"""How S3 is reached: the endpoint, credentials, certificates and encryption, for boto3, pyarrow and delta-rs alike."""

import contextlib
import functools
import math
import os
import threading
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from pyarrow import fs

from graphbuilder_engine.errors import GraphBuilderError

ENCRYPTION, TIMEOUT = "GRAPHBUILDER_S3_ENCRYPTION", "GRAPHBUILDER_S3_TIMEOUT"
ATTEMPTS = 5
_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_VARIABLES = (
    *_KEYS,
    *("AWS_PROFILE", "AWS_CONFIG_FILE", "AWS_CA_BUNDLE", ENCRYPTION, TIMEOUT),
    *("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_REGION", "AWS_DEFAULT_REGION"),
)
_DEFAULT_TIMEOUT_SECONDS, _CONNECT_SECONDS = 60, 10
_CONNECTIONS = 64
_SMALL_BODY_BYTES = 1 << 20
_own_variables: ContextVar[Mapping[str, str]] = ContextVar("s3_variables")
_starting = threading.Lock()


@contextlib.contextmanager
def reading_s3_with(variables: Mapping[str, str]) -> Iterator[None]:
    """In this thread, these AWS_* variables go before the environment's: a server reads for many accounts at once."""
    token = _own_variables.set(variables)
    try:
        yield
    finally:
        _own_variables.reset(token)


class Account:
    """One set of settings, and its client. Threads share it."""

    def __init__(self, own: Mapping[str, str]) -> None:
        import boto3
        import botocore.session
        from botocore import UNSIGNED
        from botocore.config import Config

        def variable(*names: str) -> str | None:
            return next(filter(None, (found.get(name) for found in (own, os.environ) for name in names)), None)

        self._own_keys = [own.get(name) or None for name in _KEYS]
        self._timeout = _seconds(variable(TIMEOUT))
        self.encryption = _encryption(variable(ENCRYPTION))
        settings = botocore.session.get_session()
        self._certificates = variable("AWS_CA_BUNDLE") or settings.get_config_variable("ca_bundle")
        if self._certificates and not os.path.exists(self._certificates):  # noqa: PTH110
            raise GraphBuilderError(f"AWS_CA_BUNDLE is {self._certificates}, but this machine has no such file.")
        session = boto3.Session(*self._own_keys, variable("AWS_REGION"), settings)
        self.credentials = session.get_credentials()
        config = Config(
            read_timeout=self._timeout,
            connect_timeout=min(self._timeout, _CONNECT_SECONDS),
            retries={"mode": "standard", "total_max_attempts": ATTEMPTS},
            max_pool_connections=_CONNECTIONS,
            signature_version=None if self.credentials else UNSIGNED,  # a public bucket needs none
        )
        self.client = session.client(
            "s3",
            region_name=variable("AWS_REGION", "AWS_DEFAULT_REGION"),
            endpoint_url=variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
            verify=self._certificates or None,
            config=config,
        )
        self.client.meta.events.register("before-send.s3", _send_small_body_at_once)
        # AWS's config file can name an endpoint too, so the client is asked.
        url = self.client.meta.endpoint_url
        is_usual = url.startswith("https://s3.") and url.endswith((".amazonaws.com", ".amazonaws.com.cn"))
        self._endpoint = None if is_usual else url
        self.region = functools.cache(self._region)
        self.filesystem = functools.cache(self._filesystem)

    def _region(self, bucket: str) -> str:
        """Amazon names a bucket's region even when it refuses the request."""
        from botocore.exceptions import ClientError

        usual = self.client.meta.region_name.replace("aws-global", "us-east-1")
        if self._endpoint:
            return usual
        try:
            answer = self.client.head_bucket(Bucket=bucket)
        except ClientError as error:
            answer = error.response
        return answer["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region", usual)

    def _filesystem(self, bucket: str) -> fs.FileSystem:
        key, secret, token = self._own_keys
        return fs.S3FileSystem(
            access_key=key,
            secret_key=secret,
            session_token=token,
            endpoint_override=self._endpoint,
            region=self.region(bucket),
            request_timeout=self._timeout,
            connect_timeout=min(self._timeout, _CONNECT_SECONDS),
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=ATTEMPTS),
            tls_ca_file_path=self._certificates or None,
        )

    def delta_options(self, bucket: str) -> dict[str, str]:
        """delta-rs's `storage_options`."""
        if os.environ.get("AWS_SESSION_TOKEN") == "":  # delta-rs would send it, and no option prevents that
            os.environ.pop("AWS_SESSION_TOKEN", None)
        keys = self.credentials and self.credentials.get_frozen_credentials()
        options = {
            "aws_region": self.region(bucket),
            "aws_endpoint_url": self._endpoint,
            "aws_allow_http": str((self._endpoint or "").startswith("http:")).lower(),
            "aws_access_key_id": keys and keys.access_key,
            "aws_secret_access_key": keys and keys.secret_key,
            "aws_session_token": keys and keys.token,
            "aws_skip_signature": str(not keys).lower(),
            "certificate_path": self._certificates,
            "timeout": f"{math.ceil(self._timeout)}s",
        }
        return {name: value for name, value in options.items() if value}


def account() -> Account:
    """As this thread's variables and the environment say."""
    own = tuple(_own_variables.get({}).items())
    with _starting:
        return _account(own, tuple(os.environ.get(name) or None for name in _VARIABLES), os.getpid())


@functools.lru_cache(maxsize=16)
def _account(own: tuple[tuple[str, str], ...], _environment: tuple[str | None, ...], _process: int) -> Account:
    """A forked process must not share its parent's connections."""
    from botocore.exceptions import BotoCoreError

    try:
        return Account(dict(own))
    except (BotoCoreError, ValueError) as error:
        raise GraphBuilderError(f"The settings for S3 cannot be used: {error}. Check the AWS_* variables.") from None


def forget_accounts() -> None:
    """So that credentials are looked for again."""
    _account.cache_clear()


def _seconds(text: str | None) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (seconds := float(text or _DEFAULT_TIMEOUT_SECONDS)) < math.inf:
            return seconds
    raise GraphBuilderError(f"{TIMEOUT} is {text!r}. Give a number of seconds, such as 120.")


def _encryption(choice: str | None) -> dict[str, str]:
    """The arguments of each request that makes an object."""
    if not choice:
        return {}
    if choice in ("AES256", "aws:kms", "aws:kms:dsse"):
        return {"ServerSideEncryption": choice}
    return {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": choice}


def _send_small_body_at_once(request: Any, **_: Any) -> None:
    """boto3 asks for leave to send each body, which doubles the time of a small write."""
    headers = request.headers
    if int(headers.get("X-Amz-Decoded-Content-Length") or headers.get("Content-Length") or 0) < _SMALL_BODY_BYTES:
        headers.pop("Expect", None)
