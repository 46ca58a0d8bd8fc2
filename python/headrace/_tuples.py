"""A loader's batches as tuples."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from headrace._loader import Loader


class TupleView:
    """The result of `Loader.as_tuple`. It shares the loader's position and other members."""

    def __init__(self, loader: "Loader", names: tuple[str, ...]) -> None:
        self._loader, self._names = loader, names

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return map(self._select_arrays, self._loader)

    def _select_arrays(self, batch: dict[str, Any]) -> tuple[Any, ...]:
        return tuple([batch[name] for name in self._names])

    def __len__(self) -> int:
        return len(self._loader)

    # Checkpointing libraries look these two up without __getattr__.
    def state_dict(self) -> dict[str, Any]:
        return self._loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._loader.load_state_dict(state)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._loader, name)
