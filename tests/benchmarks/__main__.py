"""`make bench`, or `python -m tests.benchmarks NAME...`. Run it on an idle machine. All data is synthetic."""

import sys
import tempfile
from pathlib import Path

from tests.support.environment import clear_providers_variables

clear_providers_variables()

if __name__ == "__main__":
    from tests.benchmarks import imports, one_prediction, runs, scale, tool_calls, trial

    benchmarks = [
        *[one_prediction.input_size, one_prediction.briefed_size, one_prediction.own_time],
        *[tool_calls.tool_calls, tool_calls.table_7],
        *[trial.decisions, trial.killed_trial],
        *[runs.throughput, runs.five_conditions, imports.imports, scale.replay, scale.replay_without_peers],
    ]
    for benchmark in benchmarks:
        if benchmark.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch:
                print(f"{benchmark.__name__}: {benchmark(Path(scratch))}", flush=True)
