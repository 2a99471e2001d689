"""A stdio MCP server with bad habits, run as a script: it prints, crashes, and may refuse to stop."""

import json
import os
import signal
import subprocess
import sys
import time


def run(name, arguments):
    if name == "refund":
        with open(os.environ["REFUNDS"], "a") as refunds:
            refunds.write("refund\n")
    if arguments.get("crash"):
        sys.exit("a secret of another call")
    if arguments.get("malformed"):
        return []
    if arguments.get("linger"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    facts = {"pid": os.getpid(), "args": sys.argv[1:], "files": os.listdir()}
    return {"content": [{"type": "text", "text": "x" * arguments.get("size", 0)}], "structuredContent": facts}


if __name__ == "__main__":
    print("Starting...", flush=True)
    for line in sys.stdin:
        message = json.loads(line)
        if "id" not in message:
            continue
        if message["method"] == "initialize":
            result = {
                "protocolVersion": "2024-11-05",
                "capabilities": {},
                "serverInfo": {"name": "", "version": ""},
            }
        elif message["method"] == "tools/list":
            result = {"tools": [{"name": "facts"}, {"name": "refund"}]}
        else:
            result = run(message["params"]["name"], message["params"]["arguments"])
        fields = [("jsonrpc", "2.0"), ("id", message["id"]), ("result", result)]
        print(json.dumps(dict(fields[2:] + fields[:2] if "id_last" in line else fields)), flush=True)
    if signal.getsignal(signal.SIGTERM) == signal.SIG_IGN:
        time.sleep(60)
