"""Guessing how a delimited file is laid out."""

from graphbuilder_ops.sources.tables.csv import CsvInput, TsvInput

GuessedCsv, GuessedTsv = CsvInput, TsvInput
