"""Times `kernscope report` on large imports, beside simdjson and xprof-rs.

usage: large_imports.py KERNSCOPE XPROF_RS TRACES WORK

It enlarges real traces from the folder TRACES by repeating them at later times, and keeps the
results in WORK. It fails if a target is missed. `large_imports.sh` installs the peers and runs it.
"""

import gzip
import json
import os
import re
import shutil
import sqlite3
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ROUNDS = 5
JSON_BYTES = 300_000_000
XSPACE_COPIES = 70
SQLITE_COPIES = (16, 256)
# Each copy is this much later than the one before, and has IDs that are this much larger.
SHIFT_SECONDS = 100
SHIFT_IDS = 10_000_000

# Prints the seconds that simdjson takes to read and parse a file, without Python's start-up. The
# first load only touches the parser's memory, which in a virtual machine takes longer than parsing.
SIMDJSON = """
import simdjson, sys, time
parser = simdjson.Parser()
parser.load(sys.argv[1])
start = time.perf_counter()
document = parser.load(sys.argv[1])
print(time.perf_counter() - start)
"""

Fields = list[tuple[int, int | bytes]]


def enlarge_json(source: Path, target: Path) -> None:
    """Repeats the events as Kineto printed them, with new times, IDs and step numbers."""
    text = gzip.decompress(source.read_bytes()).decode()
    first = text.index("[", text.index('"traceEvents"')) + 1
    last = json.JSONDecoder().raw_decode(text, first - 1)[1] - 1
    pieces = re.split(
        r'("ts": ?|"correlation": ?|"id": ?|ProfilerStep#)(\d+)', text[first:last]
    )
    shifts = {'"ts"': SHIFT_SECONDS * 10**6, "Prof": 100}
    numbers = [
        (index + 1, int(pieces[index + 1]), shifts.get(pieces[index][:4], SHIFT_IDS))
        for index in range(1, len(pieces), 3)
    ]
    with target.open("w") as file:
        file.write(text[:first])
        for copy in range(round(JSON_BYTES / len(text))):
            for index, number, shift in numbers:
                pieces[index] = str(number + copy * shift)
            file.write(("," if copy else "") + "".join(pieces))
        file.write(text[last:])


def varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def decode(message: bytes) -> Fields:
    """A protobuf message's keys, which include the wire type, and their values."""
    at = 0

    def number() -> int:
        nonlocal at
        value = shift = 0
        while True:
            value |= (message[at] & 127) << shift
            at, shift = at + 1, shift + 7
            if message[at - 1] < 128:
                return value

    fields: Fields = []
    while at < len(message):
        key = number()
        if key & 7 == 0:
            fields.append((key, number()))
        else:
            length = number() if key & 7 == 2 else {1: 8, 5: 4}[key & 7]
            fields.append((key, message[at : at + length]))
            at += length
    return fields


def encode(fields: Fields) -> bytes:
    def value(key: int, field: int | bytes) -> bytes:
        if isinstance(field, int):
            return varint(field)
        return varint(len(field)) + field if key & 7 == 2 else field

    return b"".join(varint(key) + value(key, field) for key, field in fields)


def messages(fields: Fields, number: int) -> list[bytes]:
    return [
        field
        for key, field in fields
        if key == number << 3 | 2 and isinstance(field, bytes)
    ]


def replace(message: bytes, number: int, change: Callable[[bytes], bytes]) -> bytes:
    """Changes each of the submessages that have this field number."""
    return encode(
        [
            (
                key,
                change(field)
                if key == number << 3 | 2 and isinstance(field, bytes)
                else field,
            )
            for key, field in decode(message)
        ]
    )


def enlarge_plane(plane: bytes) -> bytes:
    entries = [dict(decode(entry)) for entry in messages(decode(plane), 5)]
    ids = [
        entry.get(8)
        for entry in entries
        if b"\x12\x0ecorrelation_id" in bytes(entry[18])
    ]

    def enlarge_line(line: bytes) -> bytes:
        # Each event, as what stays the same, its offset, and its correlation stats.
        events = []
        for event in map(decode, messages(decode(line), 4)):
            stats = [stat for stat in messages(event, 4) if decode(stat)[0][1] in ids]
            rest = encode(
                [
                    (key, field)
                    for key, field in event
                    if key != 16 and field not in stats
                ]
            )
            events.append(
                (rest, int(dict(event).get(16, 0)), [decode(stat) for stat in stats])
            )
        copies: Fields = []
        for copy in range(1, XSPACE_COPIES):
            for rest, offset_ps, stats_fields in events:
                changed: Fields = [(16, offset_ps + copy * SHIFT_SECONDS * 10**12)]
                for name, (key, number) in stats_fields:
                    changed.append(
                        (34, encode([name, (key, int(number) + copy * SHIFT_IDS)]))
                    )
                copies.append((34, rest + encode(changed)))
        return line + encode(copies)

    return replace(plane, 3, enlarge_line)


def enlarge_xspace(source: Path, target: Path) -> None:
    target.write_bytes(replace(source.read_bytes(), 1, enlarge_plane))


def enlarge_sqlite(source: Path, target: Path, copies: int) -> None:
    shutil.copyfile(source, target)
    shifts = {"start": SHIFT_SECONDS * 10**9, "end": SHIFT_SECONDS * 10**9}
    shifts["correlationId"] = SHIFT_IDS
    with sqlite3.connect(target) as database:
        tables = "SELECT name FROM sqlite_master WHERE name GLOB 'CUPTI_*' OR name = 'NVTX_EVENTS'"
        for (table,) in database.execute(tables).fetchall():
            names = [
                column[1] for column in database.execute(f"PRAGMA table_info({table})")
            ]
            (rows,) = database.execute(f"SELECT max(rowid) FROM {table}").fetchone()
            for copy in range(1, copies):
                columns = ", ".join(
                    f'"{name}" + {shifts[name] * copy}'
                    if name in shifts
                    else f'"{name}"'
                    for name in names
                )
                query = f"INSERT INTO {table} SELECT {columns} FROM {table} WHERE rowid <= ?"
                database.execute(query, [rows])


def made(target: Path, make: Callable[[Path], None]) -> Path:
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        make(target.with_suffix(".part"))
        target.with_suffix(".part").rename(target)
    return target


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    output: bytes


def run(command: list[str | Path]) -> Usage:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    return Usage(time.perf_counter() - start, usage.ru_maxrss / 1000, output)


def in_turns(*commands: list[str | Path]) -> list[Usage]:
    """For each command, the run with the median time."""
    rounds = [[run(command) for command in commands] for _ in range(ROUNDS)]
    return [statistics.median_low(runs) for runs in zip(*rounds)]


def inputs(traces: Path, work: Path) -> list[Path]:
    """The JSON, the XSpace, and the two databases."""
    database = traces / "nsys_2gpu_after/trace.sqlite"
    small, large = SQLITE_COPIES
    return [
        made(
            work / "large.json",
            lambda to: enlarge_json(traces / "a100_nccl/trace.json.gz", to),
        ),
        made(
            work / "xspace/host.xplane.pb",
            lambda to: enlarge_xspace(traces / "xspace_tf_gpu/host.xplane.pb", to),
        ),
        made(work / "small.sqlite", lambda to: enlarge_sqlite(database, to, small)),
        made(work / "large.sqlite", lambda to: enlarge_sqlite(database, to, large)),
    ]


def check_enlarged(kernscope: Path, original: Path, enlarged: Path) -> None:
    """A file whose copies were not read as events would be quick to import."""

    def operations(path: Path) -> int:
        report = json.loads(run([kernscope, "report", "--format", "json", path]).output)
        return int(report["totals"]["ops"])

    copies, rest = divmod(operations(enlarged), operations(original))
    assert copies > 1 and rest == 0, enlarged


def main() -> int:
    kernscope, xprof_rs, traces, work = map(Path, sys.argv[1:])
    # A child's peak memory starts at its parent's, so another process makes the inputs.
    if os.fork() == 0:
        inputs(traces, work)
        os._exit(0)
    os.wait()
    kineto, xspace, small, large = inputs(traces, work)
    met = []

    ours, peer = in_turns(
        [kernscope, "report", kineto], [sys.executable, "-c", SIMDJSON, kineto]
    )
    ratio = ours.seconds / float(peer.output)
    print(f"Kineto JSON, {kineto.stat().st_size / 1e6:.0f} MB")
    print(f"  kernscope {ours.seconds:.3f} s, {ours.megabytes:.0f} MB")
    print(f"  simdjson  {float(peer.output):.3f} s, {peer.megabytes:.0f} MB")
    print(f"  {ratio:.2f}x the time (target: at most 2.5x)")
    met.append(ratio <= 2.5)

    ours, peer = in_turns(
        [kernscope, "report", xspace], [xprof_rs, "get_overview", xspace.parent]
    )
    speed, memory = peer.seconds / ours.seconds, ours.megabytes / peer.megabytes
    print(f"XSpace, {xspace.stat().st_size / 1e6:.0f} MB")
    print(f"  kernscope {ours.seconds:.3f} s, {ours.megabytes:.0f} MB")
    print(f"  xprof-rs  {peer.seconds:.3f} s, {peer.megabytes:.0f} MB")
    print(
        f"  {speed:.2f}x the speed in {memory:.2f}x the memory (targets: 1.5x, under 0.5x)"
    )
    met.append(speed >= 1.5 and memory < 0.5)

    one, sixteen = in_turns([kernscope, "report", small], [kernscope, "report", large])
    ratio = sixteen.seconds / one.seconds
    print(
        f"Nsight SQLite, {small.stat().st_size / 1e6:.0f} and {large.stat().st_size / 1e6:.0f} MB"
    )
    print(f"  kernscope {one.seconds:.3f} s and {sixteen.seconds:.3f} s")
    print(f"  {ratio:.1f}x the time for 16x the input (target: at most 18x)")
    met.append(ratio <= 18)

    # These come last, since a large report would raise the peak memory of later children.
    check_enlarged(kernscope, traces / "a100_nccl", kineto)
    check_enlarged(kernscope, traces / "xspace_tf_gpu", xspace)
    check_enlarged(kernscope, traces / "nsys_2gpu_after", small)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
