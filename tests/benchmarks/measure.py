import json
import statistics
import subprocess
import sys
import time

# Linux only. A process's own ru_maxrss would start at its parent's peak, so peaks come from /proc.
REPORT = """
import json, multiprocessing, os, re
processes = [os.getpid(), *(worker.pid for worker in multiprocessing.active_children())]
peak_kb = max(int(re.search(r"VmHWM:\\s*(\\d+)", open(f"/proc/{pid}/status").read())[1]) for pid in processes)
found = {"seconds": time.perf_counter() - began, "cpu_seconds": time.process_time() - cpu_began, "gb": peak_kb / 1e6}
print(json.dumps(found))
"""


def timed_ms(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return 1000 * (time.perf_counter() - began)


def median_ms(work, cases):
    return statistics.median(timed_ms(work, case) for case in cases)


def in_a_process(code):
    """Seconds and peak gigabytes of some code in a new process, without Python's imports.

    `cpu_seconds` leaves out its workers.
    """
    imports = "import time; from pulse_utils.importers import *; from pulse_utils.runs import *"
    script = f"{imports}\nbegan, cpu_began = time.perf_counter(), time.process_time()\n{code}\n{REPORT}"
    done = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])
