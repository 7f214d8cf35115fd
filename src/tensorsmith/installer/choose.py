"""From the arguments of `install` to the route that it takes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tensorsmith.catalog import products
from tensorsmith.host.model import Host
from tensorsmith.installer import routes
from tensorsmith.installer.destination import Destination
from tensorsmith.installer.routes import Route
from tensorsmith.plan.model import Plan
from tensorsmith.request.model import LATEST, Request
from tensorsmith.request.normalise import normalise
from tensorsmith.standalone.errors import NoPlanError, UsageError, did_you_mean
from tensorsmith.system.userinput import user_path


def choose(
    what: str,
    version: str | None,
    host: Host,
    destination: Destination,
    *,
    only: str | None,
    out: Path,
    settings: Mapping[str, Any],
    plan: Callable[[Request], Plan],
) -> tuple[Route, Iterator[Route]]:
    """The cheapest route to a product or a wheel, or the one named `only`; and those to offer if it fails."""
    if only is not None and only not in routes.NAMES:
        raise UsageError(f"There is no route {only!r}.", did_you_mean(only, routes.NAMES))
    if what.endswith(".whl") or "/" in what:
        if version or only not in (None, "built"):
            raise UsageError("A wheel takes neither a VERSION nor --route.", "Give just the wheel.")
        pythons = [destination.python] if destination.python else None
        return routes.of_wheel(user_path(what), host, pythons), iter(())
    product = products.get(what)
    if product.artifact != "wheel":
        raise UsageError(f"{what} is a library.", f"Run `tensorsmith build {product.name} --prefix DIR`.")
    request = normalise(Request(product.name, version, **settings))
    wanted = None if request.version == LATEST else request.version
    search = routes.Search(
        product.name, wanted, host, destination, out, lambda python: plan(replace(request, python=python))
    )
    if first := next(search.routes(only), None):
        return first, search.routes_after(first)
    name, reasons = f"{product.name} {wanted or ''}".strip(), list(dict.fromkeys(search.passed_over))
    if only:
        raise NoPlanError(
            f"The route '{only}' has no {name} for this machine.", "Leave --route out.", reasons
        )
    raise NoPlanError(f"There is no way to install {name} on this machine.", reasons[-1].fix, reasons)
