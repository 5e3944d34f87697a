"""Deciding what is read: a file that an earlier extraction has read, and that is the same today, is not."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.version import digest
from graphbuilder_ops.sources.accounts import Account, CachedRows, Read, enter, total
from graphbuilder_ops.sources.opening import OpenSource
from graphbuilder_ops.sources.splits import number_inputs
from graphbuilder_ops.sources.tables.base import Input
from graphbuilder_ops.sources.tables.sample import Head, sampled
from graphbuilder_ops.stages.draft import ExtractionCache
from graphbuilder_ops.stages.extract.carrying import carry, matches
from graphbuilder_ops.stages.extract.feed import Feed, compact
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.tables.runner import Context

_MOST_SAMPLED_RECORDS = 1000  # for an extractor
_NOTHING = CachedRows(accounts={}, blocks=[])


class Outdated(Exception):
    """The earlier extraction cannot serve after all."""


class Intake:
    """It gathers what the inputs gave, then or now."""

    def __init__(
        self,
        context: Context,
        sources: dict[str, OpenSource],
        files: dict[str, list[InputFile]],
        sample: dict[str, int] | None,
        earlier: ExtractionCache | None,
    ) -> None:
        self._context, self._sample, self._earlier = context, sample or {}, earlier
        self.is_sample = sample is not None
        self.names = number_inputs([input for source in sources.values() for input in source.inputs])
        self._identities = {name: dict(_identities(source, files.get(name, []))) for name, source in sources.items()}
        # One change may replace any row, so what is kept of a feed is its changes, and not what they were mapped to.
        mapped = {
            number: None if sources[name].settings.changes else identity
            for name, own in self._identities.items()
            for number, identity in own.items()
        }
        before = earlier.mapped if earlier else _NOTHING
        kept = matches(before, mapped, context.as_of)
        self.mapped = carry(context, before, kept, mapped)
        self.has_lost = len(kept) < len(before.accounts)
        """Whether any of the earlier rows have gone."""
        self.feeds: dict[str, CachedRows] = {}
        self.first_unreadable: str | None = None
        self.reused = np.zeros(len(self.names), bool)
        self.reused[list(kept.values())] = True
        self._heads: dict[str, list[Head]] = {}

    def inputs(self, source: OpenSource) -> list[Input]:
        """What is left to read of a source. Ask once it is known which columns are needed."""
        changes, inputs = source.settings.changes, source.inputs
        feed = Feed.of(self._context, source, changes) if changes else None
        for column, count in source.absent_columns().items():
            self._context.report.notes.absent_columns[f"{column} of {source.name}"] = count
        if rows := self._sample.get(source.name):
            rows = min(rows, _MOST_SAMPLED_RECORDS) if source.settings.extract else rows
            self._heads[source.name] = sampled(inputs, rows)
            inputs = [*self._heads[source.name]]
        if feed:
            held = self.feeds[source.name] = self._carry_feed(source.name, feed)
            standing, first = compact(self._context, source, feed, self._unread(inputs), held, self.names)
            self.first_unreadable = self.first_unreadable or first
            return [standing]
        return self._unread(inputs)

    def enter(self, results: list[Read]) -> None:
        first = enter(self.mapped, results)
        self.first_unreadable = self.first_unreadable or first

    def accounts(self) -> Iterator[tuple[int, Account]]:
        return (pair for holdings in (self.mapped, *self.feeds.values()) for pair in holdings.accounts.items())

    def accounts_of(self, source: OpenSource) -> dict[str, Account]:
        """By the name of the file."""
        named = defaultdict[str, list[Account]](list)
        for number in self._identities[source.name]:
            named[self.names[number]] += [
                held.accounts[number] for held in (self.mapped, self.feeds.get(source.name)) if held
            ]
        return {name: accounts[0] if len(accounts) == 1 else total(accounts) for name, accounts in named.items()}

    def require_fields(self, source: OpenSource) -> None:
        """JSON has no header, so a misspelt or renamed field shows only once every line is read."""
        if not source.shaped.unseen and not any(input.sparse for input in source.inputs):
            return
        accounts = self.accounts_of(source)
        filled = total(accounts.values()).filled
        anywhere = filled.union(*(input.schema.names for input in source.inputs))
        for input in source.inputs:
            account = accounts.get(input.name, Account())
            for column in source.needed() if input.sparse and account.rows.total() > account.unreadable else ():
                if column not in ({*input.schema.names, *account.filled} if column in source.keys else anywhere):
                    remedy = suggest(column, input.schema.names)
                    raise GraphBuilderError(f"No line of {input.name} has the field {column!r}. {remedy}")
        read = {*source.mapped, *(column for step in source.steps for column in step.reads)}
        for column in sorted(source.shaped.unseen & read - filled):
            if any(step.gives(column) and f"{step.column}." in filled for step in source.shaped.open_lists):
                remedy = suggest(column, source.columns.keys() - source.shaped.unseen)
                raise GraphBuilderError(f"No item in the source {source.name} has the field {column!r}. {remedy}")

    def cut_short(self) -> list[str]:
        """The sources that have more than their sample."""
        return [name for name, heads in self._heads.items() if any(head.cut_short for head in heads)]

    def _unread(self, inputs: list[Input]) -> list[Input]:
        left = (input.without(self.reused[input.number : input.number + len(input.names)]) for input in inputs)
        return [input for input in left if input]

    def _carry_feed(self, name: str, feed: Feed) -> CachedRows:
        identities = {
            number: identity and f"{identity} {digest(repr([str(feed.schema), feed]))}"
            for number, identity in self._identities[name].items()
        }
        before = self._earlier.feeds.get(name, _NOTHING) if self._earlier else _NOTHING
        kept = matches(before, identities, self._context.as_of)
        if len(kept) < len(before.accounts):  # the changes that a lost one replaced are not held
            kept = {}
        self.reused[list(kept.values())] = True
        return carry(self._context, before, kept, identities)


def _identities(source: OpenSource, files: list[InputFile]) -> Iterator[tuple[int, str | None]]:
    """For each file, by its number, all that its rows depend on beside the spec. None if that cannot be told."""
    by_uri = {file.uri: file for file in files} if source.settings.is_versioned else {}
    folder = shared_folder(source) if source.settings.extract else ""
    digest_with = cache(lambda own: digest([source.name, folder, own, source.surroundings()]))
    for input in source.inputs:
        around = digest_with(input.surroundings())
        by_uri |= {file.uri: file for file in input.members if source.settings.is_versioned}
        for number, name in enumerate(input.names, input.number):
            file = by_uri.get(name)
            yield number, json.dumps([around, name, file.bytes, file.version, file.path_columns]) if file else None


def shared_folder(source: OpenSource) -> str:
    """What tells none of the source's files apart."""
    names = [name for input in source.inputs for name in input.names]
    return os.path.commonprefix(names).rpartition("/")[0]  # noqa: RUF071 - cut back to a folder
