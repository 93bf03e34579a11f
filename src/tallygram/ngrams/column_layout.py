"""A model as sorting leaves it, with each field in a column of its own. It is only a step toward the plain layout."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from tallygram.ngrams.layout import Layout
from tallygram.ngrams.plain import PlainLayout, records_of
from tallygram.ngrams.rows import TrieRows
from tallygram.ngrams.store import Store
from tallygram.runtime import parallel


@dataclass(frozen=True, eq=False)
class ColumnLayout(Layout):
    """Whoever goes on from it takes its `orders`, so that each is freed once it is copied. That can be done once."""

    orders: deque[TrieRows]
    store: Store  # which holds the columns
    threads: int

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        numbered = enumerate(self.orders, 1)
        return {f"{order}.{name}": column[:] for order, rows in numbered for name, column in rows.columns.items()}

    def order_rows(self) -> list[TrieRows]:
        return list(self.orders)

    @contextmanager
    def finishing(self) -> Iterator[Store]:
        """The threads and the store to go on with."""
        with parallel.threads(self.threads), closing(self.store):
            self.store.reach_into(self.arrays.values())
            yield self.store

    def as_plain(self) -> PlainLayout:
        with self.finishing() as store:
            records = [records_of(self.orders.popleft(), store) for _ in range(len(self.orders))]
            return PlainLayout(self.vocabulary, self.settings, records).indexed(store)
