"""The calls into py-rattler, as a program. TENSORSMITH_JOB holds the job; the last line is the answer.

Rattler's threads cannot be interrupted, so they live in a process that can be ended.
"""

import asyncio
import json
import os
from pathlib import Path
from typing import Any

Job = dict[str, Any]
_DOWNLOADS_AT_ONCE = 4
_TIMEOUT_SECONDS = 3600


def _gateway(job: Job) -> Any:
    from rattler import Client, Gateway

    return Gateway(cache_dir=job["index"], client=Client.default_client())


async def _matching(job: Job, spec: str) -> list[Any]:
    from rattler import MatchSpec

    platforms = [job["subdir"], "noarch"]
    found = await _gateway(job).query([job["channel"]], platforms, [MatchSpec(spec)], recursive=False)
    return [record for source in found for record in source]


async def versions(job: Job) -> list[str]:
    """The versions of a package, oldest first."""
    return [str(version) for version in sorted({r.version for r in await _matching(job, job["spec"])})]


async def solve(job: Job) -> list[Job]:
    """The best packages for some specs, with their dependencies or without."""
    import rattler

    if job["deps"]:
        # Leaving the driver out gives the same packages on a login node as on a GPU node.
        overrides = rattler.VirtualPackageOverrides.from_env()
        if job["cpu"]:
            overrides.archspec = rattler.Override.string(job["cpu"])
        detected = (package.into_generic() for package in rattler.VirtualPackage.detect(overrides))
        records = await rattler.solve(
            [job["channel"]],
            [rattler.MatchSpec(spec) for spec in job["specs"]],
            gateway=_gateway(job),
            platforms=[job["subdir"], "noarch"],
            virtual_packages=[p for p in detected if not p.name.normalized.startswith("__cuda")],
        )
    else:
        records = [await _newest(job, spec) for spec in job["specs"]]
    return [
        {
            "name": record.name.normalized,
            "version": str(record.version),
            "file": record.file_name,
            "sha256": (record.sha256 or b"").hex(),
            "subdir": record.subdir,
        }
        for record in sorted(records, key=lambda record: record.file_name)
    ]


async def _newest(job: Job, spec: str) -> Any:
    if not (records := await _matching(job, spec)):
        raise LookupError(f"No candidates were found for {spec}.")
    return max(records, key=lambda r: (r.version, r.build_number, r.file_name.endswith(".conda"), r.build))


async def fetch(job: Job) -> None:
    """Download files of the channel into a folder, printing each one's name once it is whole."""
    from rattler import Channel, Client
    from rattler.package_streaming import download_to_path

    client = Client.default_client(timeout=_TIMEOUT_SECONDS)
    base = Channel(job["channel"]).base_url.rstrip("/")
    slots = asyncio.Semaphore(_DOWNLOADS_AT_ONCE)

    async def one(subdir: str, file: str) -> None:
        async with slots:
            await download_to_path(client, f"{base}/{subdir}/{file}", Path(job["folder"], file))
        print(file, flush=True)

    await asyncio.gather(*(one(subdir, file) for subdir, file in job["files"]))


async def install(job: Job) -> None:
    """Link package files into a folder that will be moved to `final`. No package's own scripts run."""
    import rattler

    await rattler.install(
        [await rattler.RepoDataRecord.from_package_archive(file) for file in job["files"]],
        job["prefix"],
        cache_dir=Path(job["unpacked"]),
        platform=rattler.Subdir(job["subdir"]),
        execute_link_scripts=False,
        show_progress=False,
        alternative_target_prefix=job["final"],
    )


def main() -> None:
    """Do the job."""
    job = json.loads(os.environ["TENSORSMITH_JOB"])
    tasks: dict[str, Any] = {"versions": versions, "solve": solve, "fetch": fetch, "install": install}
    try:
        answer = {"result": asyncio.run(tasks[job["task"]](job))}
    except Exception as error:
        answer = {"error": type(error).__name__, "message": str(error)}
    print(json.dumps(answer), flush=True)
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down


if __name__ == "__main__":
    main()
