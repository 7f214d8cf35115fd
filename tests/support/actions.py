"""Carry actions out as an exported script would."""

import os
import shlex
import subprocess
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from tensorsmith.export.shell import appendix
from tensorsmith.plan.calls import Call, Invocation
from tensorsmith.standalone import debian_packages
from tensorsmith.standalone.errors import TensorsmithError
from tensorsmith.system.template import Template


def script_text(*actions):
    """The actions' shell commands, after what an exported script defines for them."""
    defaults = ': "${TS_SOURCES=distro}" "${TS_MIRROR=}" "${TS_OFFLINE=}"'
    defaults += ' "${TS_WORK=$PWD}" "${TS_CACHE=$TS_WORK/cache}"'
    lines = [defaults, appendix(actions), "ts_write_programs"]
    return "\n".join([*lines, *(line for action in actions for line in action.shell())])


def bash(script, **options):
    """Run a script, which may be too long for an argument, in a folder of its own."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "script.sh").write_text(script, errors="surrogateescape")
        return subprocess.run(["bash", "-euo", "pipefail", "script.sh"], cwd=folder, **options)


def run_as_script(ctx, *actions):
    """Run the actions' shell commands with the context's bindings and settings, and take back what they bind."""
    settings = {"sources": ctx.sources, "mirror": ctx.mirror or "", "offline": "yes" if ctx.offline else ""}
    lines = [f"TS_{name.upper()}={shlex.quote(value)}" for name, value in (ctx.bindings | settings).items()]
    lines.append(script_text(*actions))
    lines += ['for name in "${!TS_@}"; do printf "\\0%s=%s" "${name#TS_}" "${!name}"; done']
    script = ctx.cache.root.with_name("script.sh")
    script.write_text("\n".join(["set -euo pipefail", *lines]), errors="surrogateescape")
    result = subprocess.run(["bash", script], capture_output=True, text=True, env=os.environ, check=False)
    if result.returncode:
        raise TensorsmithError(result.stderr + result.stdout)
    for name, _, value in (pair.partition("=") for pair in result.stdout.split("\0")[1:]):
        ctx.bindings[name.lower()] = value


@dataclass(frozen=True)
class UnpackPackages(Call):
    packages: debian_packages.PackageSet
    bind: Template

    def describe(self):
        return "Unpack packages"

    def invocation(self):
        return Invocation(debian_packages.unpacked, self.bind, name="test", sets=[asdict(self.packages)])
