import re
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from ml_core.vokenization.lookups import CREATE_TABLES, UPSERT_LANGUAGE, UPSERT_USAGE
from ml_core.vokenization.lookups_reader import LookupsReader
from ml_core.vokenization.shards import COUNTS_FILE

VOKEN_COUNT = 20  # of the tiny study


@pytest.fixture(scope="module")
def output_directories(study_runner, tiny_models):
    plan = study_runner.plan(tiny_models.get_vokenization_study())
    study_runner.run(plan)
    outputs = plan.layout.outputs
    return {name: study_runner.get_output_directory(key) for name, key in outputs.items()}


@pytest.fixture
def lookups(output_directories):
    return LookupsReader(output_directories["lookups/vlm"])


def test_voken_counts_equal_those_of_the_pretraining_text(lookups, output_directories):
    with np.load(output_directories["voken-counts"] / COUNTS_FILE) as counts_file:
        expected = dict(counts_file)

    np.testing.assert_equal(lookups.get_all_voken_counts(VOKEN_COUNT), expected)


def test_word_usages_ignore_case_and_locate_the_token(lookups):
    (usage,) = lookups.search_word("Circle", limit=1).usages

    assert usage.sentence[usage.start : usage.stop].strip() == "circle"


@pytest.mark.parametrize(
    ("statement", "total_query"),
    [
        (UPSERT_USAGE, "SELECT count FROM uses"),
        (UPSERT_LANGUAGE, "SELECT sentences FROM languages"),
    ],
    ids=["uses", "languages"],
)
def test_upsert_names_conflict_target_for_old_sqlite(statement, total_query):
    assert re.search(r"ON CONFLICT \(.+\) DO UPDATE", statement)
    row = [3] * statement.count("?")
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(CREATE_TABLES)
        database.executemany(statement, [row, row])
        assert database.execute(total_query).fetchall() == [(6,)]
