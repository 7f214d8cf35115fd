"""A root file system of another distribution, and a user in it who is not root."""

import os
import shutil
import ssl
import subprocess
from pathlib import Path

from scripts.matrix.cases import CHECKOUT, CaseError, System
from tensorsmith.catalog import distro
from tensorsmith.standalone import debian

_USER_ID = "1000"
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
# How this machine reaches the package registries. Nothing else of its environment enters a root.
_NETWORK_SETTINGS = (
    "http_proxy", "https_proxy", "no_proxy", "PIP_INDEX_URL", "TENSORSMITH_CONDA_CHANNEL", "TENSORSMITH_MIRROR",
)  # fmt: skip


class Root:
    """A system in `folder`. Its user's home holds a copy of the checkout, and is all that they can write."""

    def __init__(self, system: System, folder: Path) -> None:
        self.system = system
        self.files, self.home = folder / "root", folder / "home"
        self.checkout = self.home / "tensorsmith"
        for program in ("mmdebstrap", "bwrap"):
            if not shutil.which(program):
                raise CaseError(f"{program} is missing. Install the packages mmdebstrap and bubblewrap.")
        self.mirror = debian.users_mirror() or debian.machines_mirror(distro.table().debian.suites) or ""
        if not self.mirror:
            raise CaseError(f"This machine knows no Debian mirror. Name one in {debian.MIRROR_VARIABLE}.")

    def make(self, log: Path) -> None:
        """Install the system, add the user and copy the checkout."""
        self._install(log)
        for pattern in self.system.remove:
            for path in list(self.files.glob(pattern)):
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        with open(self.files / "etc/passwd", "a", encoding="utf-8") as accounts:
            accounts.write(f"user:x:{_USER_ID}:{_USER_ID}::{self.home}:/bin/sh\n")
        for name in ("etc/hosts", "etc/resolv.conf"):
            (self.files / name).unlink(missing_ok=True)
            shutil.copyfile(Path("/", name), self.files / name)
        if trusted := ssl.get_default_verify_paths().cafile:
            shutil.copyfile(trusted, self.files / _CERTIFICATES.lstrip("/"))
        (self.files / self.home.relative_to("/")).mkdir(parents=True)
        self._copy_checkout()

    def launcher(self) -> list[str]:
        """What goes before a command to run it as the user. The home has the same path inside as outside."""
        settings = {name: os.environ[name] for name in _NETWORK_SETTINGS if name in os.environ}
        settings |= {"HOME": str(self.home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
        settings |= {
            "SSL_CERT_FILE": _CERTIFICATES,
            "PIP_CERT": _CERTIFICATES,
            "UV_PYTHON_DOWNLOADS": "never",
        }
        if not (self.files / "etc/apt").exists():
            settings[debian.MIRROR_VARIABLE] = self.mirror
        words = ["bwrap", "--unshare-user", "--uid", _USER_ID, "--gid", _USER_ID, "--die-with-parent"]
        words += ["--ro-bind", str(self.files), "/", "--dev", "/dev", "--tmpfs", "/tmp"]
        words += ["--bind", "/proc", "/proc", "--ro-bind", "/sys", "/sys"]
        words += ["--bind", str(self.home), str(self.home), "--chdir", str(self.checkout), "--clearenv"]
        return words + [word for name, value in settings.items() for word in ("--setenv", name, value)]

    def _install(self, log: Path) -> None:
        """Go through an archive, so that the files belong to whoever runs this."""
        archive = self.files.with_suffix(".tar")
        command = ["mmdebstrap", "--variant=apt", "--aptopt=Acquire::Check-Valid-Until false"]
        command += ["--dpkgopt=force-unsafe-io"]
        command += [f"--include={','.join(['ca-certificates', *self.system.packages])}"]
        with open(log, "ab") as output:
            done = subprocess.run([*command, self.system.suite, archive, self.mirror], stderr=output)
        if done.returncode:
            raise CaseError(f"mmdebstrap could not install {self.system.title}.")
        self.files.mkdir()
        subprocess.run(["tar", "-xf", archive, "-C", self.files, "--exclude=./dev/*"], check=True)
        archive.unlink()

    def _copy_checkout(self) -> None:
        """Copy what a clone would hold, with any changes that are not yet committed."""
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        for name in os.fsdecode(subprocess.check_output(listing, cwd=CHECKOUT)).split("\0"):
            if (CHECKOUT / name).is_file():
                (self.checkout / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(CHECKOUT / name, self.checkout / name)
