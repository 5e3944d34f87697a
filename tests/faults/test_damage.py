"""Seeded rounds of damage. A round's seed picks a stored file, what happens to it, and the order of the commands."""

import random
import re
import shutil

import pytest

from graphbuilder_ops import GraphBuilderError
from tests.faults.damage import KINDS, Life
from tests.faults.harms import HARMS, cut, flip


@pytest.fixture(scope="module")
def life(tmp_path_factory):
    return Life(tmp_path_factory.mktemp("damage"))


def fails_naming_repair(command):
    """Each command checks its own answer."""
    try:
        command()
    except GraphBuilderError as error:
        if unlisted := re.match(r"(\S+/exports/\d+/csv) holds .* Move them (all )?away", str(error)):
            shutil.rmtree(unlisted[1])  # without its record, an export does not know which files it may replace
            return fails_naming_repair(command)
        if "`graphbuilder repair`" not in str(error):
            raise
        return True
    return False


def test_every_command_is_right_or_names_a_remedy_that_works(life, seed):
    rng, kind = random.Random(seed), list(KINDS)[seed % len(KINDS)]
    life.reset()
    file, harm = life.choose(kind, rng), HARMS[(seed + seed // len(KINDS)) % len(HARMS)]
    if kind == "export" and harm is flip:  # only its size is recorded: it is another program's to read
        harm = cut
    print(harm.__name__, file)
    harm(file, rng.random())
    refused = [command for command in life.readers() if fails_naming_repair(command)]
    for command in rng.sample(life.writers(), len(life.writers())):
        if fails_naming_repair(command):
            life.repair()
            command()
    if any(map(fails_naming_repair, (*refused, life.verify, life.result))):
        life.repair()
        for command in life.readers():
            command()
