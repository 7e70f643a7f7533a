"""Spark in local mode must agree with the command."""

import datetime
import decimal
import json
import os
import random
import subprocess
import sys

import pytest
from pyspark.sql import SparkSession, functions

from canonid import content_id
from canonid.spark import with_id, with_leaks, with_split

RATIOS = {"train": 80, "dev": 10, "test": 10}


@pytest.fixture(scope="module")
def spark():
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "200",
        "spark.sql.session.timeZone": "Asia/Tokyo",
    }
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    rng = random.Random(4)
    rows = [
        {"n": n, "q": f"{rng.choice(['Café', 'CAFÉ'])} {rng.randrange(900)}", "meta": {"tags": ["a"], "score": n / 7}}
        for n in range(2000)
    ]
    path = tmp_path_factory.mktemp("spark") / "rows.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def lines(command):
    return lambda *arguments: subprocess.check_output([*command, *arguments], text=True).splitlines()


def test_ids_agree(spark, source, lines):
    frame = with_id(spark.read.json(str(source)).repartition(3))
    assert [row.content_id for row in frame.orderBy("n").collect()] == lines("id", source)


def test_dedup_agrees(spark, source, lines):
    frame = with_id(spark.read.json(str(source)).repartition(3), "q", normalize="case")
    kept = [json.loads(line)["n"] for line in lines("dedup", source, "--key", "q", "--normalize", "case")]
    firsts = frame.groupBy("content_id").agg(functions.min("n").alias("n"))
    assert sorted(row.n for row in firsts.collect()) == kept
    assert frame.dropDuplicates(["content_id"]).count() == len(kept) < 2000


def test_split_agrees(spark, source, lines, tmp_path):
    lines("split", source, "-k", "q", "--ratios", "train=80,dev=10,test=10", "--salt", "s", "--out-dir", tmp_path)
    piles = {json.loads(line)["n"]: pile for pile in RATIOS for line in (tmp_path / f"{pile}.jsonl").open()}
    frame = with_split(spark.read.json(str(source)).repartition(3), "q", ratios=RATIOS, salt="s")
    assert {row.n: row.split for row in frame.collect()} == piles


def test_parquet_that_spark_writes_agrees_and_reads_back(spark, lines, tmp_path):
    times = [datetime.datetime(year, 5, 6, 7, 8, 9, 10, datetime.timezone.utc) for year in (2024, 9000)]
    rows = [(at, [at], at.date(), decimal.Decimal("1.50"), b"\0", {"k": 1}) for at in times]
    schema = "at timestamp, ats array<timestamp>, day date, price decimal(9, 2), raw binary, counts map<string, int>"
    frame = spark.createDataFrame(rows, schema).coalesce(1)
    frame.write.parquet(str(tmp_path / "table"))
    [part] = (tmp_path / "table").glob("*.parquet")
    expected = with_id(frame).collect()
    assert [row.content_id for row in expected] == lines("id", part)
    lines("id", part, "--add-field", "content_id", "-o", tmp_path / "out.parquet")
    assert spark.read.parquet(str(tmp_path / "out.parquet")).collect() == expected


@pytest.mark.parametrize("value", ["interval 1 day", "array(interval 1 month)", "parse_json('1')"])
def test_types_that_spark_stores_as_other_values_are_refused(spark, value):
    frame = spark.sql(f"select 'x' as q, {value} as v")
    with pytest.raises(TypeError, match="cast it"):
        with_id(frame)
    if "month" not in value:
        assert with_id(frame, "q").first().content_id == content_id("x")


def test_variants_that_spark_writes(spark, lines, tmp_path):
    frame = spark.createDataFrame([('{"a": 1, "b": ["x"]}',), ('{"b": ["x"], "a": 1}',)], "text string")
    frame.selectExpr("parse_json(text) as v").write.parquet(str(tmp_path / "table"))
    assert lines("id", tmp_path / "table", "-k", "v") == [content_id({"a": 1, "b": ["x"]})] * 2


def test_mistakes_are_named(spark, source):
    frame = spark.read.json(str(source))
    with pytest.raises(ValueError, match="already"):
        with_id(frame, name="Q")
    with pytest.raises(ValueError, match="ratio"):
        with_split(frame, ratios={"a": -1})
    with pytest.raises(Exception, match="did you mean meta"):
        with_id(frame, "mata").collect()


@pytest.mark.parametrize("ngram", [None, 6])
def test_leaks_agree_with_the_command(spark, tmp_path, ngram):
    rng = random.Random(5)
    questions = [" ".join(f"w{rng.randrange(500)}" for _ in range(20)) for _ in range(300)]
    texts = [rng.choice(questions)[rng.choice([0, 0, 20, 60]) :] if n % 3 == 0 else f"row {n}" for n in range(900)]
    test, train = tmp_path / "test.jsonl", tmp_path / "train.jsonl"
    test.write_text("".join(json.dumps({"q": question, "a": "x"}) + "\n" for question in questions))
    train.write_text("".join(json.dumps({"n": n, "turns": [{"text": text}]}) + "\n" for n, text in enumerate(texts)))
    flags = ["--key", "q", "--dropped", tmp_path / "why.jsonl", *(["--ngram", str(ngram)] if ngram else [])]
    assert subprocess.run([sys.executable, "-m", "canonid", "leaks", test, train, *flags]).returncode == 1
    reasons = map(json.loads, (tmp_path / "why.jsonl").read_text().splitlines())
    expected = {one["line"] - 1: (f"{test}:{one['matched']['line']}", one["match"], one["share"]) for one in reasons}
    assert {kind for _, kind, _ in expected.values()} == {"verbatim", "edited"}

    frame = spark.read.json(str(train)).repartition(3)
    rows = with_leaks(frame, test, key="q", ngram=ngram).collect()
    assert len(rows) == 900 and {row.n: tuple(row.leak) for row in rows if row.leak} == expected
    from_frame = with_leaks(frame, spark.read.json(str(test)), key="q", against_key="turns[*].text", ngram=ngram)
    assert from_frame.where("leak is not null").count() == len(expected)
    with pytest.raises(TypeError, match="must have strings"):
        with_leaks(frame, test, key="q", against_key="n")
