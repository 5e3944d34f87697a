"""Write random passwords for compose.yaml to a file that only its owner can read.

usage: make_env.py [FILE]
"""

import base64
import os
import secrets
import sys
from pathlib import Path

NAMES = ("POSTGRES_PASSWORD", "S3_ACCESS_KEY", "S3_SECRET_KEY", "AIRFLOW_JWT_SECRET", "AIRFLOW_API_SECRET")

file = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / ".env"
if file.exists():
    sys.exit(f"{file} is there already, and the volumes depend on its passwords. To start anew, remove both.")
values = {name: secrets.token_hex(10 if name == "S3_ACCESS_KEY" else 32) for name in NAMES}
values["AIRFLOW_FERNET_KEY"] = base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()
os.umask(0o077)
file.write_text("".join(f"{name}={value}\n" for name, value in values.items()))
