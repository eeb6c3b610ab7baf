import gc
import time

from pulse_utils.study import save_study, simulate
from tests.benchmarks.measure import in_a_process
from tests.support.messages_server import MessagesServer, investigate


def throughput(scratch):
    """From the first request to the last reply. Each survey makes eight calls in one turn, answers, and reflects."""
    save_study(simulate(n_people=80, n_days=14).study, scratch / "study")
    arrivals = []

    def slowly(request):
        arrivals.append(time.perf_counter())
        time.sleep(1)
        return investigate(request)

    with MessagesServer() as server:
        server.policy = slowly
        settings = server.settings | {
            "n_evaluated": 64,
            "max_surveys": 10,
            "concurrency": 32,
            "output_dir": str(scratch),
        }
        gc.disable()  # The server lives in this process, whose collections would make it take longer than its second.
        in_a_process(f"Experiment({str(scratch / 'study')!r}, **{settings!r}).run(progress=False)")
        gc.enable()
    return f"{len(arrivals) / 32 / (arrivals[-1] + 1 - arrivals[0]):.1%} of the ideal, over {len(arrivals):,} requests."


def five_conditions(scratch):
    found = in_a_process(
        f"Experiment('paper_size', n_evaluated=50, workers=2, output_dir={str(scratch)!r}).predictions(progress=False)"
    )
    return f"{found['seconds'] / 60:.1f} minutes with two workers, and {found['gb']:.2f} GB in the largest process."
