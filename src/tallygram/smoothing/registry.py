"""The smoothing methods by name."""

from tallygram.errors import UsageError
from tallygram.smoothing.method import Method
from tallygram.smoothing.modified_kneser_ney import ModifiedKneserNey

METHODS: dict[str, type[Method]] = {method.name: method for method in [ModifiedKneserNey]}
DEFAULT_METHOD = ModifiedKneserNey.name


def as_method(method: Method | str) -> Method:
    if isinstance(method, Method):
        return method
    if not isinstance(method, str) or method not in METHODS:
        raise UsageError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    return METHODS[method]()
