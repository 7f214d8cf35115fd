"""The steps of the full wheel. What differs between releases is in the catalog's eras."""

from tensorsmith.catalog import eras
from tensorsmith.catalog.eras import Feature
from tensorsmith.checks.steps import audit_step
from tensorsmith.engines.bazel import bazel_build
from tensorsmith.engines.bazel.canary import canary_step
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.model import Step
from tensorsmith.plan.placeholders import SOURCE
from tensorsmith.products.tensorflow import package
from tensorsmith.products.tensorflow.configure import (
    BAZELRC,
    CheckConfigured,
    Configure,
    check_fit,
    header_checks,
)
from tensorsmith.products.tensorflow.rehearse import rehearse_step
from tensorsmith.products.tensorflow.settings import settings_for
from tensorsmith.products.tensorflow.verify import tensorflow_verify_step
from tensorsmith.sources.changes import fix_actions, pin_action
from tensorsmith.sources.tree import tree_actions
from tensorsmith.system.template import Text
from tensorsmith.toolchain.bazel.action import CACHE_CHECK, compiler_checks
from tensorsmith.toolchain.provision import provision_actions


def steps(choices: Choices) -> tuple[Step, ...]:
    """Everything from the source to a verified wheel."""
    settings = settings_for(choices)
    options, packaging = settings.options, settings.packaging
    build = bazel_build(choices, [package.label(packaging)], options)
    verify = tensorflow_verify_step(choices)
    return (
        Step("source", (CACHE_CHECK, *tree_actions(choices)), outputs=(SOURCE,)),
        Step("provision", (*compiler_checks(choices), *provision_actions(choices)), needs=()),
        configure_step(choices),
        canary_step(choices, options),
        rehearse_step(choices, build, verify),
        Step("compile", (build,), outputs=(package.built_path(packaging),)),
        package.package_step(choices, packaging),
        audit_step(choices),
        verify,
    )


def features(version: str | None, arch: str) -> dict[str, Feature]:
    """What --with and --without may name in a release, or with None in any."""
    return eras.features(version, {arch}) if version else {row.name: row for row in eras.table().feature}


def configure_step(choices: Choices) -> Step:
    """Repair and configure the tree. Once the tree is known, a plan that does not fit it is refused."""
    settings = settings_for(choices)
    check_fit(choices, settings)
    actions = (
        *(action for fix in settings.fixes for action in fix_actions(fix)),
        *map(pin_action, choices.request.pin_deps),
        Configure(settings.answers, settings.blank),
        CheckConfigured({name: settings.answers[name] for name in settings.written}),
        *header_checks(choices),
    )
    return Step("configure", actions, outputs=(BAZELRC,))


def build_options(choices: Choices) -> tuple[Text, ...]:
    """The options for `bazel build` in a configured tree, ending with the user's --copt."""
    return settings_for(choices).options
