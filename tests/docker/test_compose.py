"""What `docker compose config` makes of docker/compose.yaml. tests/production runs its commands."""

import json
import re

from tests.production.stack import compose_config, make_env


def test_ports_are_on_loopback_and_every_password_is_generated(tmp_path):
    secrets, others = make_env(tmp_path / "env"), make_env(tmp_path / "other")
    assert not set(secrets.values()) & set(others.values())
    assert (tmp_path / "env").stat().st_mode & 0o077 == 0
    services = json.loads(compose_config(tmp_path / "env").stdout)["services"].values()

    published = {(port["host_ip"], port["target"]) for service in services for port in service.get("ports", [])}
    assert published == {("127.0.0.1", port) for port in (8080, 8090, 9000)}
    settings = [pair for service in services for pair in service.get("environment", {}).items()]
    guarded = [value for name, value in settings if re.search("PASSWORD|SECRET|KEY|CONN$|CONN_S3", name)]
    assert len(guarded) > 10
    assert all(any(secret in value for secret in secrets.values()) for value in guarded)
    assert not any(secret in json.dumps(it.get("command")) for it in services for secret in secrets.values())


def test_nothing_starts_without_passwords(tmp_path):
    (tmp_path / "env").touch()
    refused = compose_config(tmp_path / "env")
    assert refused.returncode != 0
    assert "run docker/make_env.py first" in refused.stderr
