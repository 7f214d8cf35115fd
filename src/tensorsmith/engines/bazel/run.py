"""Run one `bazel build`: prepare its folders, fetch, compile, and retry after a lack of memory or a broken download."""

import hashlib
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tensorsmith.engines.bazel import command, folders, mends, remote
from tensorsmith.engines.bazel.memory import MB, MemoryShortError, MemoryWatch
from tensorsmith.engines.mending.failures import FailureReader
from tensorsmith.engines.mending.mender import Mender
from tensorsmith.plan.placeholders import BAZEL, ENV_BIN, HOST_PATH, JOBS, MEMORY_MB, ORIGIN
from tensorsmith.standalone import supervise
from tensorsmith.standalone.download import mirrored
from tensorsmith.standalone.errors import CommandError, UsageError
from tensorsmith.standalone.files import copy_file, write_file
from tensorsmith.standalone.process import Result, describe_exit
from tensorsmith.system.context import Context
from tensorsmith.system.template import Text
from tensorsmith.toolchain.bazel import BAZEL_DIR, BAZEL_VERSION, require_plain_path
from tensorsmith.toolchain.bazel.origins import rule_folders, rule_sets

_PROGRESS = re.compile(r"\[([0-9][0-9,.]*) / ([0-9][0-9,.]*)\] ")
_SUMMARY = re.compile(r"INFO: [0-9]+ process(?:es)?(?:: (.*))?\.$")
_RUNNER = re.compile(r"([0-9]+) ([^,]+)")
_OUT_OF_HEAP = re.compile(r"java\.lang\.OutOfMemoryError(?!: unable to create)|bazel ran out of memory")
_OUT_OF_MEMORY = re.compile(
    r"Killed signal terminated program|internal compiler error: Killed|unable to execute command: Killed"
    r"|virtual memory exhausted|: out of memory allocating|LLVM ERROR: out of memory"
    r"|terminated with signal 9|died due to signal 9|Server terminated abruptly"
    r"|^ERROR: .* failed:? \((?:Killed|Exit 137)\)|^Killed$"
)
_NETWORK = re.compile(
    r"^ERROR: .*Error downloading .*"
    r"(?:timed out|Connection reset|Premature EOF|GET returned (?:5[0-9][0-9]|429)|Bytes read)",
)
_REFUSED_DOWNLOAD = re.compile(r"Failed to download repo(?:sitory)? @*([\w.+~-]+): download is disabled")
_KILLED = 128 + 9
_HEAP_EXIT = 33
_PACE_AFTER = 1  # Bazel's first lines count only the actions that it has discovered so far
KIND = "bazel"  # of the cache's entries "actions" and "repositories"
_WHEELS = command.REPOSITORY_CACHE / "wheels"
FETCH_PAUSES = (5, 30)  # seconds before each further try
_WORKSPACE_FILES = ("WORKSPACE", "WORKSPACE.bazel", "MODULE.bazel", "REPO.bazel")
_TOOLS = ("as", "ld", "ar", "gcc", "git", "patch", "perl", "unzip", "zip", "bash", "sed", "cp")
# Bazel before 4.2 has no switch for downloads, but gives up on a proxy that is no URL before it connects.
_NO_PROXY = {f"{scheme}_proxy": "downloads are off" for scheme in ("http", "https")} | {"no_proxy": ""}
_LOG_HANDLER = "com.google.devtools.build.lib.util.SimpleLogHandler"
_GAVE_UP = Result(128 + 9, "Out of memory: the compilers that were running did not fit together.")


class Transcript:
    """What one Bazel command has printed so far."""

    def __init__(self, progress: Callable[[float, float], None] = lambda *_: None) -> None:
        self._progress = progress
        self.actions: dict[str, int] = {}  # by runner: "local", "remote", "remote cache hit", ...
        self.not_downloaded: list[str] = []
        self.network_fault = False
        self.failed = FailureReader()
        self._memory = self._heap = False

    def read_line(self, line: str) -> None:
        """Take in one line."""
        self.failed.read_line(line)
        if found := _PROGRESS.match(line):
            done, total = (int(re.sub("[,.]", "", number)) for number in found.groups())
            if total > _PACE_AFTER:
                self._progress(done, total)
        elif found := _SUMMARY.match(line):
            self.actions = {runner: int(count) for count, runner in _RUNNER.findall(found[1] or "")}
        elif found := _REFUSED_DOWNLOAD.search(line):
            if found[1] not in self.not_downloaded:
                self.not_downloaded.append(found[1])
        else:
            self._heap |= bool(_OUT_OF_HEAP.search(line))
            self._memory |= bool(_OUT_OF_MEMORY.search(line))
            self.network_fault |= bool(_NETWORK.search(line))

    def ran_out_of_heap(self, returncode: int) -> bool:
        """Whether Bazel itself outgrew the cap on its JVM."""
        return self._heap or returncode == _HEAP_EXIT

    def ran_out_of_memory(self, returncode: int) -> bool:
        """Whether Bazel or one of its actions was killed, or refused memory."""
        return self._memory or returncode in (_KILLED, -9)


def fingerprint(name: str, folder: Path) -> str:
    """Check a folder given to --override-repo, and hash its listing so that an edit causes a rebuild."""
    if not any((folder / file).is_file() for file in _WORKSPACE_FILES):
        problem = "has no WORKSPACE file" if folder.is_dir() else "is not a folder"
        raise UsageError(
            f"--override-repo {name}: {folder} {problem}.",
            "Give a folder with a WORKSPACE file (it may be empty) and BUILD files.",
        )
    digest = hashlib.sha256()
    for parent, subfolders, files in os.walk(folder):
        subfolders[:] = sorted(set(subfolders) - {".git"})
        for file in sorted(files):
            status = os.lstat(path := os.path.join(parent, file))
            digest.update(os.fsencode(f"{path} {status.st_size} {status.st_mtime_ns}\n"))
    return digest.hexdigest()


class BazelRun:
    """The Bazel commands of one action."""

    def __init__(self, action: command.BuildCommand, ctx: Context) -> None:
        self._action, self._ctx = action, ctx
        self._remote = action.settings.remote
        self._version = ctx.bindings.get(BAZEL_VERSION.name, action.settings.version)
        self._distro = "distro" in (ctx.sources, ctx.bindings.get(ORIGIN.name))
        self._downloads = not (self._distro or ctx.offline)
        self._defaults: dict[str, Text] = {}
        self._memory = int(ctx.text(MEMORY_MB))
        self._jobs, self._heap = int(ctx.text(JOBS)), command.heap_mb(self._memory)
        self._peak = 0

    def build(self, *, compile_too: bool = True) -> None:
        """Fetch first, so that a network fault shows in minutes and not after hours; then compile."""
        ctx, planned_jobs = self._ctx, self._jobs
        self._check()
        self._prepare()
        try:
            if self._downloads or not compile_too:
                self._run_with_retries("Fetch and analyse the dependencies", "--nobuild")
            if compile_too:
                mender = mends.mender_for(ctx, self._action) if self._action.mend_files else None
                self._report(self._run_with_retries(self._action.describe(), mender=mender))
            else:
                self._keep_wheels()
        finally:
            ctx.bind(JOBS, str(planned_jobs))

    def _check(self) -> None:
        ctx, workspace = self._ctx, self._ctx.path(self._action.workspace)
        require_plain_path(workspace.resolve())
        for name, folder in self._action.settings.user_repos.items():
            fingerprint(name, ctx.path(folder))
        configured = workspace / ".tf_configure.bazelrc"
        if (
            self._remote
            and configured.is_file()
            and command.is_native(configured.read_text(errors="replace"))
        ):
            raise command.native_error(f"`native` in {configured.name}")

    def _prepare(self) -> None:
        ctx = self._ctx
        ctx.secrets += self._remote.secrets
        root = folders.output_root(ctx, self._action.disk)
        folders.temp_folder(root)
        moved = ctx.path(folders.ROOT).is_symlink()
        ctx.bind(command.OUTPUT_ROOT, root)
        ctx.bind(command.DISK_CACHE, root / "cache" if moved else ctx.cache.folder(KIND, "actions"))
        ctx.bind(command.REPOSITORY_CACHE, ctx.cache.folder(KIND, "repositories"))
        ctx.bind(command.PATH, self._search_path())
        if self._distro:
            rule_sets(self._version).run(ctx)
            self._defaults = rule_folders(self._version)

    def _search_path(self) -> str:
        """PATH is part of each action's key, so only those of the user's folders that hold a tool count."""
        ctx, theirs = self._ctx, self._ctx.text(HOST_PATH)
        found = {os.path.dirname(path) for tool in _TOOLS if (path := shutil.which(tool, path=theirs))}
        wanted = (ENV_BIN, BAZEL_DIR) if self._action.runs_python else (BAZEL_DIR,)
        ours = [ctx.bindings[each.name] for each in wanted if each.name in ctx.bindings]
        useful = [folder for folder in theirs.split(":") if os.path.normpath(folder) in found]
        return ":".join(dict.fromkeys([*ours, *useful, "/usr/bin", "/bin"]))

    def _run_with_retries(self, title: str, *extra: str, mender: Mender | None = None) -> Transcript:
        """Run one command until it succeeds or nothing is left to try. Bazel keeps what was finished."""
        ctx, pauses = self._ctx, list(FETCH_PAUSES)
        while True:
            ctx.activity(title)
            transcript = Transcript(ctx.progress)
            mending = ["--keep_going", *mends.options(ctx, mender, self._version)] if mender else []
            result = self._attempt(transcript, [*extra, *mending])
            if result.returncode == 0:
                if mender:
                    mender.record()
                return transcript
            failures = mends.failed_files(transcript.failed)
            if transcript.ran_out_of_heap(result.returncode):
                if self._heap >= (most := self._memory * 3 // 4):
                    raise self._failure(result, transcript)
                self._heap = min(2 * self._heap, most)
                ctx.notice(f"Bazel's own memory ran out. Continuing with a heap of {self._heap} MB.")
            elif transcript.ran_out_of_memory(result.returncode) and self._jobs > 1 and ctx.mend:
                self._jobs //= 2
                ctx.notice(f"The build ran out of memory. Continuing with --jobs {self._jobs}.")
                if mender:
                    mender.mend(failures, fewer_jobs=True)
            elif transcript.network_fault and pauses:
                ctx.notice(f"A download broke off. Trying again in {pauses[0]} s.")
                time.sleep(pauses.pop(0))
            elif not (mender and failures) or transcript.not_downloaded:
                raise self._failure(result, transcript)
            elif not mender.mend(failures):
                raise mender.failure(failures, result.returncode, result.output)

    def _attempt(self, transcript: Transcript, extra: list[Text]) -> Result:
        ctx, action = self._ctx, self._action
        ctx.bind(JOBS, str(self._jobs))
        ctx.bind(command.HEAP_MB, str(self._heap))
        ctx.bind(command.RAM_MB, str(max(self._memory - self._heap, self._heap)))
        watch = MemoryWatch(self._memory * MB, ctx.notice)
        try:
            with ExitStack() as stack:
                argv = [*self._command(stack), *extra, *action.targets]
                return ctx.run(
                    [sys.executable, "-I", "-S", supervise.__file__, *argv],
                    cwd=action.workspace,
                    env=self._environment(),
                    on_line=transcript.read_line,
                    on_tick=watch.tick,
                    check=False,
                )
        except MemoryShortError:
            ctx.log(_GAVE_UP.output)
            return _GAVE_UP
        finally:
            self._peak = max(self._peak, watch.peak)

    def _with_credentials(self, stack: ExitStack) -> list[str]:
        """Startup options that hand Bazel the headers, and turn off its server's log, which repeats them."""
        root = self._ctx.path(command.OUTPUT_ROOT)
        secret = stack.enter_context(_secret_file(remote.credentials_rc(self._remote)))
        # Bazel passes over a --bazelrc that has no real path, but it reads an import.
        write_file(rc := root / "remote.bazelrc", f"import {secret}\n")
        quiet = f".level=OFF\nhandlers={_LOG_HANDLER}\n{_LOG_HANDLER}.prefix={root}/java.log\n"
        write_file(logging := root / "logging.properties", quiet)
        return [f"--bazelrc={rc}", f"--host_jvm_args=-Djava.util.logging.config.file={logging}"]

    def _command(self, stack: ExitStack) -> list[Text]:
        """Use --batch, except with credentials: in batch mode they would show in `ps`."""
        mode, first = ["--batch"], []
        if self._remote.headers:
            mode, first = self._with_credentials(stack), ["--noannounce_rc"]
        mirror: list[Text] = []
        if self._downloads and (rewrites := _mirror_rules(self._ctx.mirror)):
            mirror = command.flags("mirror", self._version, stack.enter_context(_secret_file(rewrites)))
        options = self._action.arguments(self._version, downloads=self._downloads, defaults=self._defaults)
        return [
            BAZEL,
            *mode,
            *command.startup(self._version, self._action.name),
            "build",
            *first,
            *mirror,
            *options,
        ]

    def _environment(self) -> dict[str, Text]:
        env = self._action.environment()
        if not self._downloads and not command.flags("no-downloads", self._version):
            env |= _NO_PROXY | {name.upper(): value for name, value in _NO_PROXY.items()}
        if self._ctx.offline:  # the WORKSPACE runs pip, which does not use Bazel's downloader
            env |= {"RULES_PYTHON_PIP_ISOLATED": "0", "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": _WHEELS}
        return env

    def _keep_wheels(self) -> None:
        """rules_python leaves each wheel that its pip fetched at the top of that package's repository."""
        external = self._ctx.path(command.OUTPUT_ROOT / self._action.name / "external")
        for wheel in external.glob("*pypi*/*.whl"):
            copy_file(wheel, self._ctx.path(_WHEELS / wheel.name))

    def _failure(self, result: Result, transcript: Transcript) -> CommandError:
        message, fix = f"Bazel {describe_exit(result.returncode)}.", ""
        if transcript.not_downloaded:
            message = f"Bazel needs {', '.join(transcript.not_downloaded)}, and its downloads are off."
            allow = "import a bundle of this plan" if self._ctx.offline else "use --sources upstream"
            fix = f"Give each as --override-repo NAME=DIR, or {allow}."
        elif transcript.ran_out_of_heap(result.returncode) or transcript.ran_out_of_memory(result.returncode):
            message = f"The build ran out of memory with --jobs {self._jobs} and {self._memory} MB."
            fix = "Free some memory, raise --memory or add swap; then run the same command to continue."
        return CommandError(message, fix, result.returncode, self._ctx.mask(result.output))

    def _report(self, transcript: Transcript) -> None:
        summary = {"actions": transcript.actions, "jobs": self._jobs, "peak_memory_mb": self._peak // MB}
        self._ctx.record("checks", f"bazel {' '.join(self._action.targets)}", summary)
        if self._remote:
            self._ctx.notice(remote.report(self._remote, transcript.actions))


def _mirror_rules(mirror: str | None) -> str:
    """A downloader configuration that sends Bazel where tensorsmith's own downloads go."""
    anywhere = "https://host/path"
    addresses = [url for url in mirrored(anywhere, mirror) if url.startswith("http")]
    if addresses == [anywhere]:
        return ""
    prefixes = ("" if url == anywhere else url.removesuffix("host/path") for url in addresses)
    return "".join(f"rewrite (.*) {prefix.replace('$', '%24')}$1\n" for prefix in prefixes)


@contextmanager
def _secret_file(text: str) -> Iterator[str]:
    """The path of a file that is on no disk and goes with this process, however that ends."""
    descriptor = os.memfd_create("bazel")
    try:
        os.write(descriptor, text.encode())
        yield f"/proc/{os.getpid()}/fd/{descriptor}"
    finally:
        os.close(descriptor)
