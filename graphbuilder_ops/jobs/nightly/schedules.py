"""Cron expressions and presets, read in UTC as Airflow reads them."""

from datetime import datetime

from graphbuilder_ops.spec.base import KeyPath
from graphbuilder_ops.spec.model import Spec

ONCE = "@once"
_PRESETS = {"@quarterly": "0 0 1 */3 *"}


def is_schedule(text: str) -> bool:
    from croniter import croniter

    return text == ONCE or croniter.is_valid(_PRESETS.get(text, text))


def checked_schedule(spec: Spec, path: KeyPath, text: str | None) -> str | None:
    if text and not is_schedule(text):
        problem = f'{text!r} is not a schedule. Use a cron expression like "0 6 * * *", or a preset like "@daily".'
        raise spec.error((*path, "schedule"), problem)
    return text


def next_time(schedule: str, after: datetime) -> datetime | None:
    """None if it never comes."""
    from croniter import CroniterBadDateError, croniter

    try:
        return None if schedule == ONCE else croniter(_PRESETS.get(schedule, schedule), after).get_next(datetime)
    except CroniterBadDateError:  # such as 30 February
        return None
