"""Compilers, Pythons, Bazels and JDKs. Versions come from files where they can, as that is much quicker."""

import posixpath
import re

from tensorsmith.host.machine import Machine
from tensorsmith.host.model import Tool
from tensorsmith.host.probes import places
from tensorsmith.standalone.errors import Finding
from tensorsmith.standalone.process import TIMED_OUT

_COMPILER_GLOBS = {
    "gcc": ("/opt/rh/*/root/usr/bin", "/opt/gcc*/bin", "/usr/local/gcc*/bin"),
    "clang": ("/usr/lib/llvm*/bin",),
}
_CXX_DRIVERS = {"gcc": "g++", "clang": "clang++", "cc": "c++"}
_FIND_RUNTIME = "-print-file-name=libstdc++.so"
_WRAPPERS = ("ccache", "distcc", "sccache", "icecc")
_PYTHON_QUESTION = (
    "import sys, sysconfig; print('%d.%d.%d' % sys.version_info[:3]); print(sysconfig.get_path('include'))"
)


def compilers(machine: Machine, family: str) -> tuple[Tool, ...]:
    """Every `gcc` or `clang` for this machine; cross compilers are left out."""
    folders = machine.search_path()
    if machine.which("ld"):  # without binutils on PATH, a compiler found elsewhere could not link
        folders += [path for pattern in _COMPILER_GLOBS[family] for path in machine.glob(pattern)]
    paths = places.programs(machine, folders, f"{family}*", rf"{family}(-?\d+(\.\d+)*)?")
    if prefix := machine.env("CONDA_PREFIX"):
        paths += places.children(
            machine, f"{prefix}/bin", f"{machine.system().get('arch')}-conda-linux-gnu-{family}"
        )
    real = (
        path
        for path in places.distinct(machine, paths)
        if posixpath.basename(machine.real(path)) not in _WRAPPERS
    )
    return tuple(compiler_at(machine, path, family) for path in real)


def family_of(machine: Machine, path: str) -> str:
    """Whether a compiler is `gcc` or `clang`, whatever its file is called."""
    return "clang" if "__clang__" in machine.run(path, "-dM", "-E", "-x", "c", "/dev/null")[1] else "gcc"


def compiler_at(machine: Machine, path: str, family: str) -> Tool:
    """A compiler, by its C driver."""
    # Clang is slow to start, so it is asked both questions at once.
    flags = ("-dumpfullversion", "-dumpversion") if family == "gcc" else ("-v", _FIND_RUNTIME)
    code, output = machine.run(path, *flags)
    match = re.search(r"(?:^|version )(\d+(?:\.\d+)*)", output) or re.search(r"(\d+\.\d+\.\d+)", output)
    if code or not match:
        return _broken(path, code, output)
    folder, name = posixpath.split(path)
    cxx = f"{folder}/" + re.sub(r"(gcc|clang|cc)(?=[-.\d]*$)", lambda driver: _CXX_DRIVERS[driver[1]], name)
    if cxx == path or machine.kind(cxx) != "program":
        problem = Finding(
            "compiler-incomplete",
            "error",
            f"{path} has no C++ compiler beside it.",
            "Install its g++ package.",
        )
        return Tool(match[1], path, problems=(problem,))
    answer = machine.run(cxx, _FIND_RUNTIME)[1] if family == "gcc" else output
    runtime = next((line for line in answer.splitlines() if line.endswith("libstdc++.so")), "")
    if runtime == "libstdc++.so":
        fix = "Install the libstdc++ development package of the newest GCC on this machine."
        problem = Finding("missing-std-header", "error", f"{path} finds no C++ standard library.", fix)
        return Tool(match[1], path, cxx=cxx, problems=(problem,))
    glibcxx = places.glibcxx_in(machine, [posixpath.dirname(runtime)], "libstdc++.so")
    if family == "gcc":
        return Tool(match[1], path, cxx=cxx, glibcxx=glibcxx, binutils=_assembler_version(machine, path))
    return Tool(match[1], path, cxx=cxx, glibcxx=glibcxx, lld=_lld_of(machine, path) or "none")


def _assembler_version(machine: Machine, gcc: str) -> str | None:
    """Ask through the compiler, because toolsets and conda bring an assembler that is not on PATH."""
    output = machine.run(gcc, "-Wa,--version", "-c", "-x", "assembler", "/dev/null", "-o", "/dev/null")[1]
    match = re.search(r"GNU assembler (?:\(.*\) |version )(\d+\.\d+)", output)
    return match[1] if match else None


def _lld_of(machine: Machine, clang: str) -> str | None:
    """Clang looks for its linker on PATH and beside itself."""
    return machine.which("ld.lld", posixpath.dirname(machine.real(clang)), posixpath.dirname(clang))


def pythons(machine: Machine) -> tuple[Tool, ...]:
    """Every CPython, the one that `python3` starts first."""
    pyenv = machine.env("PYENV_ROOT") or "".join(places.under_home(machine, ".pyenv"))
    folders = []
    for folder in machine.search_path():
        if folder == f"{pyenv}/shims":  # a shim is a slow shell script; use the interpreter that it runs
            chosen = machine.env("PYENV_VERSION") or _pyenv_choice(machine, pyenv)
            folders += [f"{pyenv}/versions/{name}/bin" for name in chosen.replace(":", " ").split()]
        elif not folder.endswith("/shims"):
            folders.append(folder)
    default = next((f"{f}/python3" for f in folders if machine.kind(f"{f}/python3") == "program"), None)
    homes = [
        f"{pyenv}/versions",
        *places.under_home(machine, ".local/share/uv/python", ".asdf/installs/python"),
    ]
    prefixes = [prefix for home in homes for prefix in places.children(machine, home)]
    folders += [f"{prefix}/bin" for prefix in (*prefixes, *places.conda_prefixes(machine))]
    paths = places.programs(machine, folders, "python*", r"python(\d(\.\d+)?)?")
    found: dict[tuple[str, str], Tool] = {}
    for path in places.distinct(machine, filter(None, [default, *paths])):
        tool = python_at(machine, path)
        found.setdefault((posixpath.dirname(tool.path or path), tool.version), tool)
    return tuple(found.values())


def python_at(machine: Machine, path: str) -> Tool:
    """An interpreter. A virtual environment's stands for the installation it was made from."""
    real = machine.real(path)
    folder, name = posixpath.split(real)
    prefix = posixpath.dirname(folder)
    includes = [f"{prefix}/include/{name}{suffix}" for suffix in ("", "m")] if "." in name else []
    versions = (
        places.defines(machine, f"{include}/patchlevel.h", "PY_VERSION").get("") for include in includes
    )
    version = next(filter(None, versions), None)
    problems: tuple[Finding, ...] = ()
    if version is None:
        code, output = machine.run(path, "-E", "-s", "-c", _PYTHON_QUESTION)
        answer = re.search(r"(\d+\.\d+\.\d+)(?:\n(.+))?", output)
        if code or not answer:
            return _broken(path, code, output)
        version = answer[1]
        if not machine.kind(f"{answer[2]}/Python.h"):
            fix = (
                "Install its development package (python3-dev or python3-devel), or let a build provide one."
            )
            problems = (Finding("python-headers-missing", "error", f"{real} has no C headers.", fix),)
    conda = [f"{prefix}/lib"] if machine.kind(f"{prefix}/conda-meta") else []
    glibcxx = places.glibcxx_in(machine, [*conda, *places.system_library_folders(machine)])
    return Tool(version.rstrip("+"), real, glibcxx=glibcxx, problems=problems)


def bazels(machine: Machine) -> dict[str, tuple[Tool, ...]]:
    """Every `bazel` and `bazelisk`. Bazelisk is never started, since it would download a Bazel."""
    folders = [*machine.search_path(), *places.under_home(machine, "bin", ".bazel/bin")]
    paths = places.programs(machine, folders, "bazel*", r"bazel(isk|-\d[\d.]*)?")
    launchers = [path for path in paths if _is_bazelisk(machine, path)]
    return {
        "bazel": tuple(bazel_at(machine, path) for path in paths if path not in launchers),
        "bazelisk": tuple(Tool("unknown", path) for path in launchers),
    }


def bazel_at(machine: Machine, path: str) -> Tool:
    """A Bazel. Its binary is also a zip archive that holds its version."""
    if label := _bazel_label(machine, path):
        return Tool(label, path)
    code, output = machine.run(path, "--version")
    match = re.search(r"bazel (\d+(?:\.\d+)+)", output)
    return Tool(match[1], path) if match else _broken(path, code, output)


def jdks(machine: Machine) -> tuple[Tool, ...]:
    """Every JDK; a bare runtime cannot bootstrap Bazel and is left out."""
    homes = [machine.env("JAVA_HOME")]
    if javac := machine.which("javac"):
        homes.append(posixpath.dirname(posixpath.dirname(machine.real(javac))))
    homes += places.children(machine, "/usr/lib/jvm")
    found = []
    for home in dict.fromkeys(
        machine.real(home) for home in homes if home and machine.kind(f"{home}/bin/javac")
    ):
        text = machine.read(f"{home}/release") or machine.run(f"{home}/bin/javac", "-version")[1]
        if match := re.search(r'(?:JAVA_VERSION="|javac )(?:1\.)?(\d+(?:\.\d+)*)', text):
            found.append(Tool(match[1], home))
    return tuple(found)


def _pyenv_choice(machine: Machine, pyenv: str) -> str:
    folder = machine.env("PWD")
    while folder.startswith("/") and folder != "/":
        if chosen := machine.read(f"{folder}/.python-version"):
            return chosen
        folder = posixpath.dirname(folder)
    return machine.read(f"{pyenv}/version")


def _bazel_label(machine: Machine, path: str) -> str | None:
    real = machine.real(path)
    for binary in (real, f"{real}-real"):
        if match := re.match(r"\d+(\.\d+)+", machine.zip_member(binary, "build-label.txt")):
            return match[0]
    return None


def _is_bazelisk(machine: Machine, path: str) -> bool:
    if "bazelisk" in posixpath.basename(machine.real(path)):
        return True
    return not _bazel_label(machine, path) and bool(
        machine.grep(path, "BAZELISK_") or machine.grep(path, "bazelisk")
    )


def _broken(path: str, code: int, output: str) -> Tool:
    said = (output.strip().splitlines() or [f"exit status {code}"])[0][:200]
    message = f"{path} " + (
        "hung when asked its version." if code == TIMED_OUT else f"gave no version: {said}"
    )
    return Tool(
        "unknown", path, problems=(Finding("tool-broken", "error", message, "Reinstall or remove it."),)
    )
