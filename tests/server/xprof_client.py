"""Captures with XProf's own client, or prints what XProf makes of a trace.

xprof_client.py capture ADDRESSES LOGDIR MILLISECONDS
xprof_client.py show FILE TOOL
"""

import sys

from xprof.convert import _pywrap_profiler_plugin, raw_to_tool_data  # type: ignore


def main(action: str, *arguments: str) -> None:
    if action == "capture":
        addresses, logdir, milliseconds = arguments
        _pywrap_profiler_plugin.trace(
            addresses, logdir, "", True, int(milliseconds), 1, {}
        )
    else:
        path, tool = arguments
        data, _ = raw_to_tool_data.xspace_to_tool_data(
            [path], tool, {"use_saved_result": False}
        )
        print(data if isinstance(data, str) else data.decode())


if __name__ == "__main__":
    main(*sys.argv[1:])
