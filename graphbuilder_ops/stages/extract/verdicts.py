"""Which sources and which of their files gave nothing but rejected rows. The gates decide what follows from it."""

from collections.abc import Iterable

from graphbuilder_ops.sources.accounts import total
from graphbuilder_ops.sources.opening import OpenSource
from graphbuilder_ops.stages.extract.intake import Intake
from graphbuilder_ops.store.manifest import InputFile, StageNotes


def note_verdicts(
    notes: StageNotes, read: Iterable[tuple[OpenSource, Intake]], files: dict[str, list[InputFile]]
) -> None:
    for source, intake in read:
        accounts = intake.accounts_of(source)
        whole, name = total(accounts.values()), source.name
        notes.accepted_rows[name] = whole.accepted
        if refused_rows := whole.rejected.total():
            notes.refused_rows[name] = refused_rows
        if refused := [file for file, account in accounts.items() if account.is_refused]:
            active = {*refused, *(file for file, account in accounts.items() if account.accepted)}
            notes.refused_inputs[name] = refused
            notes.idle_inputs[name] = [file.uri for file in files.get(name, []) if file.uri not in active]
