"""compare.py duckdb|spark FOLDER DATABASE_URL: fails unless the files hold exactly the database's rows.

Prints each table's number of rows, as JSON.
"""

import json
import re
import subprocess
import sys
from collections import Counter
from datetime import datetime
from decimal import Decimal
from pathlib import Path

from readers import READERS, DuckDb

MANUAL = Path(__file__).parents[6] / "docs/parquet.md"
# What the clock said.
OBSERVED = {"epoch_sync_time", "tx_timing"}
HEIGHTS = {"cardano": ("block", "block_no"), "hive": ("blocks", "num")}
COLUMNS = """
    SELECT json_build_array(table_schema, table_name, json_object_agg(column_name, udt_name ORDER BY ordinal_position))
    FROM information_schema.columns JOIN information_schema.tables USING (table_schema, table_name)
    WHERE table_type = 'BASE TABLE' AND (table_schema IN ('public', 'hafd') OR table_name = 'ledger_doubt')
    GROUP BY table_schema, table_name;
"""


def psql(url, sql):
    command = ["psql", "-XAtqz0", "--set=ON_ERROR_STOP=1", "--dbname", url]
    output = subprocess.run(command, input=sql.encode(), stdout=subprocess.PIPE, check=True).stdout
    return [json.loads(row, parse_float=Decimal) for row in output.split(b"\0") if row]


def canonical(value, sql_type):
    """The same for a value from PostgreSQL's JSON and from a reader."""
    if value is None:
        return None
    if sql_type.startswith("_"):
        return tuple(canonical(item, sql_type[1:]) for item in value)
    if sql_type == "bytea":
        return bytes.fromhex(value[2:]) if isinstance(value, str) else bytes(value)
    if sql_type == "timestamp":
        return datetime.fromisoformat(value) if isinstance(value, str) else value
    if sql_type == "jsonb":
        return json.dumps(json.loads(value), sort_keys=True)
    if sql_type == "float8":
        return float(value)
    assert not isinstance(value, float), f"a {sql_type} is not exact"
    return value


def stored_rows(url, tables):
    def select(table, namespace, columns):
        cells = ", ".join(f'"{name}"' + "::text" * (sql_type == "jsonb") for name, sql_type in columns.items())
        return f"SELECT json_build_array('{table}', {cells}) FROM {namespace}.{table};"

    rows = {table: [] for table in tables}
    for table, *cells in psql(url, "".join(select(table, *found) for table, found in tables.items())):
        rows[table].append(cells)
    return rows


def check_layout(reader, folder, manifest):
    listed = {file["path"] for span in manifest["ranges"] for file in span["files"]}
    present = {str(path.relative_to(folder)) for path in folder.glob("*/*/*.parquet")}
    assert listed == present, f"the manifest and the folders differ in {listed ^ present}"

    table, height = HEIGHTS.get(manifest["chain"], ("block", "height"))
    step = manifest["partition_blocks"]
    misplaced = f"SELECT {height} FROM {table} WHERE height_bucket NOT IN (-1, {height} - {height} % {step})"
    assert not reader.rows(misplaced), "blocks are in the wrong folder"
    if isinstance(reader, DuckDb):
        reader.check_statistics(f"{folder}/{table}/*/*.parquet", height)

    last = max(bucket for (bucket,) in reader.rows(f"SELECT height_bucket FROM {table}"))
    in_last = sum(path.startswith(f"{table}/height_bucket={last}/") for path in listed)
    assert reader.files_read(f"SELECT {height} FROM {table} WHERE height_bucket = {last}") == in_last


def main(engine, folder, url):
    folder = Path(folder)
    manifest = json.loads((folder / "_chainsink/manifest.json").read_text())
    tables = {table: (namespace, columns) for namespace, table, columns in psql(url, COLUMNS)}
    written = set(manifest["tables"])
    assert all(table.endswith("_mark") for table in written - set(tables)), written - set(tables)

    reader = READERS[engine](folder, written)
    check_layout(reader, folder, manifest)
    marked = {}
    for script in re.findall(rf"```sql\n-- {manifest['chain']}\n(.*?)```", MANUAL.read_text(), re.DOTALL):
        for view, table in re.findall(r"(CREATE TEMPORARY VIEW (\w+)_marked [^;]*)", script):
            if table in written:
                reader.rows(view)
                marked[table] = f"{table}_marked"

    counts = {}
    for table, expected in stored_rows(url, tables).items():
        columns = tables[table][1]
        if table not in written:
            assert not expected or table in OBSERVED, f"{table} has rows, but no files"
        else:
            found = reader.rows(f"SELECT {', '.join(map(reader.quote, columns))} FROM {marked.get(table, table)}")
            found, expected = (
                Counter(tuple(map(canonical, row, columns.values())) for row in rows) for rows in (found, expected)
            )
            extra, missing = list(found - expected), list(expected - found)
            assert not extra and not missing, f"{table}{list(columns)} has {extra[:2]} and lacks {missing[:2]}"
            counts[table] = found.total()
    reader.close()
    print(json.dumps(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
