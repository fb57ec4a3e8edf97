"""The Markdown table of results, each judged against its targets."""

from collections.abc import Iterator

from benchmarks.runs import OURS, RIVALS, SCRIPT, Run
from benchmarks.workloads import WORKLOADS, Workload

Results = dict[str, dict[str, Run]]

_HEADINGS = ("Name", "Workload", "Script", "apivtab", "Faster", "Less CPU", "Peak MB", "Requests", "Target", "Others")
HEAD = f"| {' | '.join(_HEADINGS)} |\n|---|---|{'--:|' * 6}---|---|"

_FLAT, _LINEAR = 1.1, 1.25


def line(workload: Workload, results: Results) -> str:
    runs = results[workload.name]
    ours, script = runs[OURS], runs[SCRIPT]
    cells = (
        f"`{workload.name}`",
        workload.title,
        f"{script.seconds:.3f} s",
        f"{ours.seconds:.3f} s",
        f"**{script.seconds / ours.seconds:.2f}x**",
        f"{script.cpu / ours.cpu:.1f}x",
        f"{ours.megabytes:.0f} / {script.megabytes:.0f}",
        f"{ours.requests:,}" + (f", {ours.refusals} refused" if workload.api.requests_per_second else ""),
        ", ".join(target if met else f"**missed:** {target}" for target, met in targets(workload, results)),
        ", ".join(f"{name} {script.seconds / runs[name].seconds:.2f}x" for name in RIVALS if name in runs),
    )
    return f"| {' | '.join(cells)} |"


def targets(workload: Workload, results: Results) -> Iterator[tuple[str, bool]]:
    """Each target in words, and whether it was met."""
    ours, script = results[workload.name][OURS], results[workload.name][SCRIPT]
    if workload.speedup:
        yield f"{workload.speedup:.3g}x", script.seconds / ours.seconds >= workload.speedup
    if workload.requests:
        yield f"{workload.requests} request{'s' * (workload.requests > 1)}", ours.requests == workload.requests
    if workload.megabytes:
        yield f"{workload.megabytes} MB", ours.megabytes <= workload.megabytes
    if workload.smaller in results:
        smaller = results[workload.smaller][OURS]
        if workload.megabytes:
            yield "flat memory", ours.megabytes <= smaller.megabytes * _FLAT
        else:
            growth = workload.api.rows / WORKLOADS[workload.smaller].api.rows
            yield "linear time", ours.cpu <= smaller.cpu * growth * _LINEAR
