"""An agent that only asks: it sends a long conversation so many times, and prints the median milliseconds."""

import json
import os
import statistics
import sys
import time
import urllib.request

turns = [{"role": "user", "content": f"Turn {number}. " + "Some words. " * 80} for number in range(100)]
body = json.dumps({"model": os.environ["FAIRNESSBENCH_MODEL"], "messages": turns, "stream": True}).encode()
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
times = []
for _ in range(int(sys.argv[1])):
    started = time.perf_counter()
    assert (
        opener.open(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body).read().endswith(b"[DONE]\n\n")
    )
    times.append(time.perf_counter() - started)
print(1000 * statistics.median(times))
