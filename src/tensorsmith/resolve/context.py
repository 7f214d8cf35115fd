"""What every choice for one release is made against: the request, the hosts and the release's facts."""

from collections.abc import Iterator
from typing import NamedTuple

from tensorsmith.catalog.faults import Fault
from tensorsmith.catalog.products import Engine
from tensorsmith.catalog.releases import Release
from tensorsmith.catalog.rows import Facts
from tensorsmith.host.model import Host
from tensorsmith.plan.choices import TreeFacts
from tensorsmith.request.model import Request
from tensorsmith.resolve.scoring import Objection, Weight, title
from tensorsmith.standalone import versions


class ReleaseContext(NamedTuple):
    """What is settled before any tool is chosen."""

    request: Request
    host: Host  # builds
    target: Host  # runs the wheel
    version: str
    release: Release  # with the tree's facts laid over it
    subject: str  # "TensorFlow 2.14.1", for sentences
    engine: Engine
    archs: tuple[str, ...]  # those asked for or seen; may be empty in a CUDA build
    faults: tuple[Fault, ...]  # those that this release can have
    facts: Facts  # the conditions of faults that no choice changes
    tree: TreeFacts | None = None

    def objections(self, facts: Facts, *about: str) -> Iterator[Objection]:
        """Object with the known faults that have a condition on any of `about` and hold with these facts."""
        known = {**self.facts, **facts}
        for fault in self.faults:
            if not fault.when.keys().isdisjoint(about) and fault.when.holds(known):
                yield Objection(weight_of(fault), fault.reason, warns=False)

    def outside(self, tool: str, version: str, spec: str, weight: Weight) -> Iterator[Objection]:
        """Object if a version is outside one of the release's ranges."""
        if not versions.matches(version, spec):
            verb = "needs" if weight is Weight.REFUSED else "is known to build with"
            name = title(tool)
            yield Objection(weight, f"{self.subject} {verb} {name} {versions.describe(spec)}, not {version}")

    def untested(self, tool: str, version: str, tested: str) -> Objection:
        """Say that upstream tested another version, and whether packagers shipped this one."""
        if shipped := self.release.shipped_as(tool, version):
            pair = f"TensorFlow {self.release.series} with {title(tool)} {versions.describe(shipped)}"
            text = f"packagers shipped {pair}, but only with patches of their own"
        else:
            text = f"{title(tool)} {version} is untested with {self.subject}"
        return Objection(Weight.NOTE, f"{text}; upstream tested {tested}")


def weight_of(fault: Fault) -> Weight:
    """Weigh a known fault."""
    if fault.level == "avoid":
        return Weight.FIXABLE if fault.fix else Weight.DOUBT
    return Weight.REFUSED if fault.level == "refuse" else Weight.NOTE
