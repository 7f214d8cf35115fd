"""The Python API, on which the command line is built. Every failure is a `TensorsmithError`.

from tensorsmith.api import Request, build, plan
result = build(plan(Request("lite", "2.14.1")), out="dist")
"""

from tensorsmith.api.building import build, toolchain
from tensorsmith.api.checking import audit, doctor, verify
from tensorsmith.api.exporting import Export, export, export_yocto
from tensorsmith.api.installing import install
from tensorsmith.api.planning import plan, plan_from_lock
from tensorsmith.build.pipeline import BuildResult
from tensorsmith.build.runner import StepResult
from tensorsmith.checks.audit import Audit
from tensorsmith.checks.doctor import Diagnosis, Verdict
from tensorsmith.checks.library_audit import LibraryAudit
from tensorsmith.checks.verify import Verification
from tensorsmith.host.model import Gpu, Host, Tool
from tensorsmith.installer.installation import Installation
from tensorsmith.plan.choices import Choice, Choices, Estimate
from tensorsmith.plan.model import Plan, Step
from tensorsmith.products.lite.yocto.export import ExportedLayer
from tensorsmith.request.model import Request
from tensorsmith.standalone.errors import (
    Finding,
    Line,
    NoPlanError,
    StepError,
    TensorsmithError,
    UnverifiedError,
    UsageError,
)
from tensorsmith.standalone.session import Reporter
from tensorsmith.toolchain.single import Toolchain

__all__ = [
    "Audit",
    "BuildResult",
    "Choice",
    "Choices",
    "Diagnosis",
    "Estimate",
    "Export",
    "ExportedLayer",
    "Finding",
    "Gpu",
    "Host",
    "Installation",
    "LibraryAudit",
    "Line",
    "NoPlanError",
    "Plan",
    "Reporter",
    "Request",
    "Step",
    "StepError",
    "StepResult",
    "TensorsmithError",
    "Tool",
    "Toolchain",
    "UnverifiedError",
    "UsageError",
    "Verdict",
    "Verification",
    "audit",
    "build",
    "doctor",
    "export",
    "export_yocto",
    "install",
    "plan",
    "plan_from_lock",
    "toolchain",
    "verify",
]
