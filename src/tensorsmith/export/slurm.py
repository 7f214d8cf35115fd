"""A plan as a Slurm job that puts itself back in the queue when its time runs out."""

import math

from tensorsmith.export.shell import script
from tensorsmith.plan.model import Plan

_WARNING_SECONDS = 120
_SHORTEST_MINUTES = 15
_LONGEST_MINUTES = 24 * 60  # few partitions allow more, and the job continues anyway
_SPARE_GIB = 1  # for what runs beside the compilers
_MOST_RESTARTS = 20

_PROLOGUE = """\
# Use what Slurm granted, which `sbatch -c N --mem SIZE` may have changed.
TS_JOBS=${TS_JOBS:-${SLURM_CPUS_PER_TASK:-}}
TS_MEMORY_MB=${TS_MEMORY_MB:-${SLURM_MEM_PER_NODE:-}}"""

_ENDING = f"""\
# Slurm sends USR1 shortly before the time limit. Stop the build and queue again; the next run continues it.
requeue() {{
  kill -TERM -- "-$build" || true
  wait "$build" || true
  if [ "${{SLURM_RESTART_COUNT:-0}}" -ge {_MOST_RESTARTS} ]; then
    echo "Out of time again after {_MOST_RESTARTS} restarts. Submit the job again, with a longer --time." >&2
    exit 1
  fi
  echo "Out of time; the job is queued again." >&2
  scontrol requeue "$SLURM_JOB_ID"
  exit 0
}}

set -m # the build gets a process group of its own
main "$@" < /dev/null &
build=$!
trap requeue USR1
trap 'kill -TERM -- "-$build"; exit 130' INT TERM
wait "$build\""""


def job(plan: Plan) -> str:
    """The batch script, asking for the plan's cores, memory and time."""
    choices = plan.choices
    minutes = min(max(math.ceil(choices.estimate.minutes[1] * 1.25), _SHORTEST_MINUTES), _LONGEST_MINUTES)
    memory_mb = min(choices.memory >> 20, math.ceil((choices.estimate.memory_gib[1] + _SPARE_GIB) * 1024))
    options = [
        f"--job-name=tensorsmith-{choices.product}",
        "--nodes=1",
        "--ntasks=1",
        f"--cpus-per-task={choices.jobs}",
        f"--mem={memory_mb}M",
        f"--time={minutes // 60:02}:{minutes % 60:02}:00",
        *(["--gres=gpu:1"] if choices.cuda and choices.build_host.gpus else []),  # for the canary and verify
        "--requeue",
        f"--signal=B:USR1@{_WARNING_SECONDS}",
        "--open-mode=append",
    ]
    return script(
        plan, directives=[f"#SBATCH {option}" for option in options], prologue=_PROLOGUE, ending=_ENDING
    )
