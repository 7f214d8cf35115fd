"""A product whose artifact is an archive with one header."""

from tensorsmith.plan.actions import Bind, Run, WriteFile
from tensorsmith.plan.model import Step
from tensorsmith.plan.placeholders import ARTIFACT, WORK
from tensorsmith.sources.changes import Edit

from .tables import greeting


def steps(choices):
    header, archive = WORK / "include/greeting.h", WORK / f"greeting-{choices.version}.tar"
    text = " ".join([greeting().word, *choices.request.copts])
    pack = Run(("tar", "-cf", archive, "include"), cwd=WORK)
    return (
        Step("source", (WriteFile(header, "// WORD\n"), Edit(header, "WORD", text)), outputs=(header,)),
        Step("package", (pack, Bind(ARTIFACT, archive)), outputs=(ARTIFACT,)),
        Step("verify", (Run(("tar", "-tf", ARTIFACT, "include/greeting.h")),)),
    )


def features(version, arch):
    return {}
