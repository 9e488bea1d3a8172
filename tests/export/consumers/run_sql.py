"""usage: run_sql.py duckdb|spark QUERY...

Runs queries over the Parquet export in the working directory, and prints the rows of each as a
line of JSON.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Rows = list[dict[str, Any]]


def in_duckdb(queries: list[str]) -> Iterator[Rows]:
    import duckdb

    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute(Path("sql/duckdb_views.sql").read_text())
    for query in queries:
        result = database.sql(query)
        yield [dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]


def in_spark(queries: list[str]) -> Iterator[Rows]:
    from pyspark.sql import SparkSession

    with tempfile.TemporaryDirectory() as scratch:
        settings = {
            "spark.master": "local[2]",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.warehouse.dir": scratch,
        }
        with SparkSession.builder.config(map=settings).getOrCreate() as spark:
            for table in {path.parent for path in Path.cwd().glob("*/rank=*")}:
                spark.read.parquet(str(table)).createOrReplaceTempView(table.name)
            for query in queries:
                yield [row.asDict() for row in spark.sql(query).collect()]


if __name__ == "__main__":
    engine = {"duckdb": in_duckdb, "spark": in_spark}[sys.argv[1]]
    for answer in engine(sys.argv[2:]):
        print(json.dumps(answer))
