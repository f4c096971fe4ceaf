"""Objects that stay with the library's thread, which knows them by their keys."""

import itertools
import weakref
from typing import NoReturn

from . import _native

_KEYS = itertools.count()


class Handle:
    """A new key. Its object is freed by `close()`, or when the last reference is dropped."""

    def __init__(self) -> None:
        self.key = next(_KEYS)
        self.close = weakref.finalize(self, _native.close, self.key)

    def __reduce__(self) -> NoReturn:
        raise TypeError("an object on a device cannot be copied or pickled; take its arrays")
