"""What every provided C++ compiler shares: its programs, its test, its modulefile."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorsmith.plan.actions import resource
from tensorsmith.standalone.errors import CommandError, TensorsmithError
from tensorsmith.store import modules
from tensorsmith.system.context import Context

DRIVERS = {"gcc": ("gcc", "g++"), "clang": ("clang", "clang++")}

# Exceptions, threads and condition_variable::wait are where a mismatched libstdc++ shows.
_PROGRAM = """#include <condition_variable>
#include <iostream>
#include <stdexcept>
#include <thread>
int main() {
  std::mutex mutex;
  std::condition_variable changed;
  bool done = false;
  std::unique_lock<std::mutex> lock(mutex);
  std::thread other([&] { std::lock_guard<std::mutex> held(mutex); done = true; changed.notify_one(); });
  while (!done) changed.wait(lock);
  other.join();
  try { throw std::runtime_error("works"); } catch (const std::exception& e) { std::cout << e.what(); }
}
"""


@dataclass(frozen=True)
class Compiler:
    """A compiler in a prefix. `name` is `gcc` or `clang`."""

    name: str
    version: str
    prefix: Path

    @property
    def cc(self) -> Path:
        """The C driver."""
        return self.prefix / "bin" / DRIVERS[self.name][0]

    @property
    def cxx(self) -> Path:
        """The C++ driver."""
        return self.prefix / "bin" / DRIVERS[self.name][1]

    def check(self, ctx: Context) -> None:
        """Build a C++ program and run it in a clean environment, or raise."""
        ctx.activity(f"Try {self.name} {self.version}")
        with tempfile.TemporaryDirectory(dir=self.prefix, prefix=".check-") as folder:
            Path(folder, "check.cc").write_text(_PROGRAM)
            try:
                ctx.run([self.cxx, "-std=c++11", "-pthread", "check.cc", "-o", "check"], cwd=folder)
                printed = ctx.run([Path(folder, "check")]).output
            except CommandError as error:
                printed = error.output or error.message
        if printed != "works":
            raise TensorsmithError(
                f"{self.name} {self.version} cannot build a C++ program that runs: {printed.strip()[-600:]}",
                "Choose another version, or another origin with --from.",
            )

    def publish(self, ctx: Context, suffix: str = "") -> modules.Published:
        """Write its modulefile and activation script."""
        return modules.publish(
            ctx,
            self.name,
            self.version + suffix,
            self.prefix,
            paths={"PATH": [self.prefix / "bin"]},
            variables={"CC": self.cc, "CXX": self.cxx},
        )


def system_path() -> str:
    """The user's PATH, then the standard folders: where this package's scripts find their tools."""
    return os.pathsep.join(filter(None, [os.environ.get("PATH"), os.defpath]))


def run_script(ctx: Context, name: str, *arguments: str | Path, **options: Any) -> None:
    """Run one of this package's bash scripts."""
    ctx.run(["bash", Path(__file__).with_name(name), *arguments], env={"PATH": system_path()}, **options)


def inline_script(name: str, arguments: str) -> str:
    """The same for an exported script, given `arguments` as shell words."""
    return f"ts_run -- {script_fingerprint(name, arguments)}"


def script_fingerprint(name: str, arguments: str) -> str:
    """A script with its arguments, as one command. Prefixes in the cache are named by this text."""
    text = resource("tensorsmith.toolchain", name)
    return f"bash /dev/fd/3 {arguments} 3<<'END_OF_SCRIPT'\n{text}END_OF_SCRIPT"
