from dataclasses import dataclass

from tensorsmith.catalog.rows import Row
from tensorsmith.catalog.table import Table


@dataclass(frozen=True, kw_only=True)
class Greeting(Row):
    word: str


greeting = Table("greeting", Greeting)
