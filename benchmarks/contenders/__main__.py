"""`CONTENDER WORKLOAD URL FOLDER [--quick]`: one run. It is timed here, so that start-up and imports do not count."""

import importlib
import json
import resource
import sqlite3
import sys
import time
import zlib
from pathlib import Path

from benchmarks.workloads import named

contender, name, url, folder = sys.argv[1:5]
workload = named(name, quick="--quick" in sys.argv)
run = importlib.import_module(f"benchmarks.contenders.{contender}").run

started, cpu_before = time.perf_counter(), time.process_time()
rows = run(workload, url, Path(folder))
seconds, cpu = time.perf_counter() - started, time.process_time() - cpu_before
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

if isinstance(rows, Path):
    rows = sqlite3.connect(rows).execute("SELECT * FROM items ORDER BY rowid")
if rows is not None:
    count = checksum = 0
    for count, row in enumerate(rows, 1):  # noqa: B007
        checksum = zlib.crc32(repr(row).encode(), checksum)
    json.dump({"seconds": seconds, "cpu": cpu, "peak": peak, "rows": count, "checksum": checksum}, sys.stdout)
