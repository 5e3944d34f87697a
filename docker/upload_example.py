"""Make the bucket `graphs`, and copy a folder's files to its `input` prefix.

usage: upload_example.py FOLDER
"""

import contextlib
import sys
from pathlib import Path

import boto3
from botocore.config import Config

s3 = boto3.client("s3", config=Config(retries={"max_attempts": 10}))  # the server may still be starting
with contextlib.suppress(s3.exceptions.BucketAlreadyOwnedByYou):
    s3.create_bucket(Bucket="graphs")
for file in Path(sys.argv[1]).iterdir():
    s3.upload_file(str(file), "graphs", f"input/{file.name}")
s3.put_object(Bucket="graphs", Key="input/_SUCCESS")
