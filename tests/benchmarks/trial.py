import subprocess
import sys
import time

import yaml

from pulse_utils.runs import decide, read_log
from pulse_utils.study import save_study, simulate
from tests.support.messages_server import MessagesServer, digest, investigate, reply, submit
from tests.support.trial import day, import_until, together


def pulse(*arguments):
    return [sys.executable, "-m", "pulse_utils", *map(str, arguments)]


def seconds_of(*arguments):
    began = time.perf_counter()
    subprocess.run(pulse(*arguments), check=True, capture_output=True)
    return time.perf_counter() - began


def decisions(scratch):
    """Whole commands, Python's start included, for 100 people in their fifth week. The peers are `paper_size`."""
    save_study(simulate("paper_size").study, scratch / "peers")
    study, trial = together(n_people=100, n_days=35), scratch / "trial"
    given = ["-p", "peer_study", scratch / "peers", "-p", "output_dir", scratch / "out"]
    deciding = ["decide", trial, "--log", scratch / "log.csv", *given, "-p", "workers", 2]
    import_until(study, trial, day(33, 19))
    first = seconds_of(*deciding, "--at", day(33, 20).isoformat())
    import_until(study, trial, day(34, 19), since=day(33, 19))
    everyone = seconds_of(*deciding, "--at", day(34, 20).isoformat())
    one = seconds_of("predict", trial, "--participant", "P001", "--at", day(34, 20).isoformat(), *given)
    n_asked = (read_log(scratch / "log.csv")["advice"][100:] != "").sum()
    return (
        f"The first decision, which fits the model, takes {first:.0f} s. After a day's import, "
        f"deciding takes {everyone:.0f} s ({n_asked} predictions), and predicting for one {one:.1f} s."
    )


def killed_trial(scratch):
    """Two trials on one study. The scripted advice depends on every byte that it is sent, memory included."""
    save_study(simulate(n_people=8, n_days=10).study, scratch / "peers")
    study, trial = together(n_people=10, n_days=14), scratch / "trial"

    def advise(request):
        if victim and len(server.requests) >= kill_at:
            victim.kill()
        chance = int(digest(request), 16) % 100 / 100
        is_the_answer = "tools" in request and len(request["messages"]) > 1
        answer = submit(available=chance > 0.4, available_probability=chance)
        return reply(answer) if is_the_answer else investigate(request)

    with MessagesServer() as server:
        server.policy, victim, kill_at = advise, None, 0
        settings = server.settings | {"peer_study": str(scratch / "peers"), "daily_cap": 2, "seed": 1}
        for number in range(14):
            import_until(study, trial, day(number, 16), since=day(number - 1, 16))
            for at in (day(number, 17), day(number, 20), day(number, 24)):
                for name in ("unbroken", "killed"):
                    log, own = scratch / f"{name}.csv", settings | {"output_dir": str(scratch / name)}
                    if (name, at) == ("killed", day(7, 17)):
                        (scratch / "trial.yaml").write_text(yaml.safe_dump(own))
                        command = pulse(
                            "decide", trial, "--at", at.isoformat(), "--log", log, "-f", scratch / "trial.yaml"
                        )
                        kill_at, victim = len(server.requests) + 40, subprocess.Popen(command)
                        assert victim.wait() == -9
                        victim = None
                    decide(trial, at, log, **own)
    rows = read_log(scratch / "killed.csv")
    is_same = (scratch / "killed.csv").read_bytes() == (scratch / "unbroken.csv").read_bytes()
    return (
        f"{len(rows)} rows, and {rows['treatment'].sum()} treated. The logs are {'equal' if is_same else 'DIFFERENT'}."
    )
