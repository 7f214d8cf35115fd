"""What the API's functions have in common: machines, the catalog check, and a context."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tensorsmith.catalog.table import check_user_catalog
from tensorsmith.host import file as host_file
from tensorsmith.host.model import Host
from tensorsmith.plan.model import declare_product_tables
from tensorsmith.standalone.errors import (
    from_os_error,
)
from tensorsmith.standalone.session import Reporter
from tensorsmith.system.cache import Cache
from tensorsmith.system.context import Context

StrPath = str | os.PathLike[str]


Machine = Host | StrPath  # or the path of its host file


@contextmanager
def open_context(cache: StrPath | None, reporter: Reporter | None, **settings: Any) -> Iterator[Context]:
    """A context whose cache entries are released at the end, and whose system errors become ours."""
    ctx = Context(Cache(None if cache is None else Path(cache)), reporter=reporter or Reporter(), **settings)
    try:
        yield ctx
    except OSError as error:
        raise from_os_error(error) from error
    finally:
        ctx.cache.release()


def check_catalog() -> None:
    """Refuse a mistake anywhere in the user's catalog."""
    declare_product_tables()
    check_user_catalog()


def load_host(host: Machine | None) -> Host | None:
    """A machine as a Host, read from its file if need be."""
    return host if host is None or isinstance(host, Host) else host_file.load(Path(host))
