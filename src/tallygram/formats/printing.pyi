from typing import Any

from tallygram.runtime.arrays import Bytes

def print_columns(columns: list[Any], rows: int, decimals: int = 6, as_json: bool = False) -> Bytes: ...
