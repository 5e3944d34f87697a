"""An auth manager under which `reader` may not see the DAGs whose names start with `secret`."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class SomeDagsOnly(SimpleAuthManager):
    def is_authorized_dag(self, *, user, details=None, **request):
        is_hidden = user.username == "reader" and details and (details.id or "").startswith("secret")
        return not is_hidden and super().is_authorized_dag(user=user, details=details, **request)
