"""Write a plan out for another tool: a shell, Slurm or a container builder."""

from collections.abc import Callable
from dataclasses import dataclass

from tensorsmith.export import containers, shell, slurm
from tensorsmith.plan.model import Plan


@dataclass(frozen=True)
class Format:
    """One kind of file that a plan can be written as."""

    summary: str
    render: Callable[[Plan], str]
    file_name: str
    next_step: str  # {} is the file
    executable: bool = False


FORMATS = {
    "shell": Format(
        "a commented script that builds without tensorsmith", shell.script, "build.sh", "bash {}", True
    ),
    "slurm": Format(
        "a batch job that continues after a time-out", slurm.job, "build.sbatch", "sbatch {}", True
    ),
    "dockerfile": Format(
        "the same steps on a base image",
        containers.dockerfile,
        "Dockerfile",
        "docker build --output dist -f {} .",
    ),
    "apptainer": Format(
        "an image that runs the same steps",
        containers.apptainer,
        "build.def",
        "apptainer build --fakeroot build.sif {} && apptainer run build.sif",
    ),
}
