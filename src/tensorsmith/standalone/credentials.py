"""The secrets in an address: its login and its query string. All that is shown or stored passes through here."""

from __future__ import annotations

import os
import re
from typing import Any

from .errors import UsageError

# Whole addresses, separated by spaces. They give back what a lock file or an exported script leaves out.
VARIABLE = "TENSORSMITH_PRIVATE_URLS"
HIDDEN = "***"

# An address that was mistaken for a path has one slash left. For ssh, a name alone is no secret.
_LOGIN = re.compile(r"(://|\bhttps?:/)(?!(?<=ssh://)[\w.-]+@)[^/\s]*@")
_QUERY = re.compile(r"""(\w:/[^\s?#'"\\]*)([?#][^\s'"\\]+)""")
_PARAMETER = re.compile(r"([?#&])([^=&#]*=)?([^&#]*)")
# These say which file is meant. The value of any other parameter may be a token.
_PUBLIC_PARAMETERS = re.compile(
    r"(at|branch|download|file|format|full_index|inline|path|raw|ref|ref_type|rev|sha|sha256|tag|version)="
)


def without_login(text: str) -> str:
    """The text with any `user:password@` taken out of its addresses."""
    return _LOGIN.sub(r"\1", text)


def without_credentials(text: str) -> str:
    """The text with its addresses' logins taken out, and their tokens replaced by `***`."""
    if ":/" not in text:
        return text
    return _QUERY.sub(lambda found: found[1] + _PARAMETER.sub(_hide_value, found[2]), without_login(text))


def _hide_value(parameter: re.Match[str]) -> str:
    separator, name, value = parameter.groups("")
    is_anchor = separator == "#" and not name
    if is_anchor or not value or _PUBLIC_PARAMETERS.fullmatch(name):
        return parameter[0]
    return f"{separator}{name}{HIDDEN}"


def public_data(data: Any) -> Any:
    """JSON data with every text in it free of credentials."""
    if isinstance(data, dict):
        return {public_data(key): public_data(value) for key, value in data.items()}
    if isinstance(data, (list, tuple)):
        return type(data)(map(public_data, data))
    return without_credentials(data) if isinstance(data, str) else data


def with_credentials(address: str) -> str:
    """An address with the secrets that the environment has for it."""
    for private in os.environ.get(VARIABLE, "").split():
        if without_credentials(private) == address:
            return private
    return address


def require_complete(address: str) -> None:
    """Refuse to ask a server for an address whose token was left out."""
    if HIDDEN in address.partition("?")[2]:
        raise UsageError(
            f"The token in {without_credentials(address)} is not stored.",
            f"Put the whole address in the variable {VARIABLE}.",
        )
