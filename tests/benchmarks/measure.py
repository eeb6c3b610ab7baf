import json
import statistics
import subprocess
import sys
import time

# The peak of the process, and of its largest worker. Linux counts kilobytes.
REPORT = """
import json, resource, sys
peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
print(json.dumps({"seconds": time.perf_counter() - began, "gb": peak / (1e9 if sys.platform == "darwin" else 1e6)}))
"""


def median_ms(work, cases):
    def timed(case):
        began = time.perf_counter()
        work(case)
        return 1000 * (time.perf_counter() - began)

    return statistics.median(map(timed, cases))


def in_a_process(code):
    """Seconds and peak gigabytes of some code in a new process, without Python's imports."""
    imports = "import time; from pulse_utils.importers import *; from pulse_utils.runs import *"
    script = f"{imports}\nbegan = time.perf_counter()\n{code}\n{REPORT}"
    done = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])
