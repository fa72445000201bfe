"""Query engines, with a view for each table of a folder."""

import os
import re
import sys


class DuckDb:
    def __init__(self, folder, tables):
        import duckdb

        self.connection = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
        for table in tables:
            self.rows(f"CREATE VIEW {self.quote(table)} AS FROM '{folder}/{table}/*/*.parquet'")

    def quote(self, name):
        return f'"{name}"'

    def rows(self, sql):
        return self.connection.execute(sql).fetchall()

    def files_read(self, sql):
        ((_, plan),) = self.rows(f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}")
        return int(re.search(r'"Total Files Read": "(\d+)"', plan)[1])

    def check_statistics(self, files, column):
        stated = f"""SELECT file_name, min(stats_min_value::bigint), max(stats_max_value::bigint)
            FROM parquet_metadata('{files}') WHERE path_in_schema = '{column}' GROUP BY 1 ORDER BY 1"""
        # The sum keeps DuckDB from answering out of the statistics.
        found = f"SELECT filename, min({column} + 0), max({column} + 0) FROM '{files}' GROUP BY 1 ORDER BY 1"
        assert self.rows(stated) == self.rows(found), f"the statistics of {column} are missing or wrong"

    def close(self):
        self.connection.close()


class Spark:
    EXECUTORS = 2

    def __init__(self, folder, tables):
        import pyspark
        from pyspark.sql import SparkSession

        os.environ.update(
            SPARK_HOME=pyspark.__path__[0],
            SPARK_LOCAL_IP="127.0.0.1",
            SPARK_LOCAL_HOSTNAME="127.0.0.1",
            SPARK_WORKER_DIR=os.getcwd(),
            PYSPARK_PYTHON=sys.executable,
        )
        settings = {
            "spark.master": f"local-cluster[{self.EXECUTORS},1,1024]",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.master.rest.enabled": "false",
            "spark.sql.shuffle.partitions": str(self.EXECUTORS),
            "spark.sql.adaptive.enabled": "false",
            # Otherwise it lists a table of many folders with a job of its own.
            "spark.sql.sources.parallelPartitionDiscovery.threshold": "1000",
        }
        self.session = SparkSession.builder.config(map=settings).getOrCreate()
        for table in tables:
            self.session.read.parquet(f"{folder}/{table}").createTempView(table)

    def quote(self, name):
        return f"`{name}`"

    def rows(self, sql):
        return self.session.sql(sql).collect()

    def files_read(self, sql):
        frame = self.session.sql(sql)
        frame.collect()
        scan = frame._jdf.queryExecution().executedPlan().collectLeaves().head()
        return scan.metrics().apply("numFiles").value()

    def close(self):
        # The driver is listed too.
        assert len(self.session.sparkContext._jsc.sc().statusTracker().getExecutorInfos()) == self.EXECUTORS + 1
        self.session.stop()


READERS = {"duckdb": DuckDb, "spark": Spark}
