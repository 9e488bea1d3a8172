"""Prints what XProf's converters make of each log folder given, as a line of JSON."""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from xprof.convert.raw_to_tool_data import xspace_to_tool_data


def convert(paths: list[str], tool: str) -> Any:
    data, _ = xspace_to_tool_data(paths, tool, {"use_saved_result": False})
    return json.loads(data if isinstance(data, str | bytes) else "".join(data))


def rows(table: dict[str, Any]) -> list[dict[str, Any]]:
    names = [column["id"] for column in table["cols"]]
    cells = (row["c"] for row in table.get("rows", []))
    return [{n: cell["v"] for n, cell in zip(names, row, strict=True)} for row in cells]


def lines(path: str) -> dict[str, list[str]]:
    """The names of the events on each kind of line in the trace viewer."""
    events = convert([path], "trace_viewer")["traceEvents"]
    titles = {
        (event["pid"], event["tid"]): event["args"]["name"].split(" - from")[0]
        for event in events
        if event.get("ph") == "M" and event["name"] == "thread_name"
    }
    names = defaultdict(list)
    for event in events:
        if event.get("ph") in ("X", "i"):
            names[titles[event["pid"], event["tid"]]].append(event["name"])
    return names


def main() -> None:
    for folder in sys.argv[1:]:
        paths = sorted(map(str, Path(folder).glob("plugins/profile/*/*.xplane.pb")))
        overview = convert(paths, "overview_page")
        seen = {
            "steps": len(rows(overview[1])),
            "warnings": [row["message"] for row in rows(overview[-1])],
            "kernels": rows(convert(paths, "kernel_stats")),
            "lines": lines(paths[0]),
        }
        print(json.dumps(seen))


if __name__ == "__main__":
    main()
