"""Tells the prelude of each promise that is rejected with no handler, and of each that gets one later.

JavaScript itself cannot see this. QuickJS can, but its Python binding does not offer the hook, so it is reached
through the C API that the binding exports. Like the child that loads it, this imports nothing of fanfold.
"""

import ctypes
from typing import Any, ClassVar

_UNDEFINED, _BOOLEAN = 3, 1


class _Value(ctypes.Structure):
    """A `JSValue` of a 64-bit build."""

    _fields_: ClassVar = [("bits", ctypes.c_void_p), ("tag", ctypes.c_int64)]


class _Context(ctypes.Structure):
    """What follows the header of the binding's `Context`."""

    _fields_: ClassVar = [("runtime", ctypes.c_void_p), ("context", ctypes.c_void_p)]


class _Object(ctypes.Structure):
    """What follows the header of the binding's `Object`."""

    _fields_: ClassVar = [("owner", ctypes.c_void_p), ("value", _Value)]


_Tracker = ctypes.CFUNCTYPE(None, ctypes.c_void_p, _Value, _Value, ctypes.c_bool, ctypes.c_void_p)


def track(library: str, context: Any) -> object:
    """Has `context` call its prelude's `__ffRejected`, if it has one. Keep the result as long as the context."""
    if (listener := context.get("__ffRejected")) is None or ctypes.sizeof(ctypes.c_void_p) != 8:
        return None
    api, header = ctypes.PyDLL(library), object.__basicsize__
    api.JS_Call.argtypes = [ctypes.c_void_p, _Value, _Value, ctypes.c_int, ctypes.POINTER(_Value)]
    api.JS_Call.restype = _Value
    function = _Object.from_address(id(listener) + header).value

    def tell(js: int, promise: _Value, reason: _Value, handled: bool, _: object) -> None:
        arguments = (_Value * 3)(promise, reason, _Value(int(handled), _BOOLEAN))
        api.JS_Call(js, function, _Value(0, _UNDEFINED), 3, arguments)  # It gives undefined, which needs no freeing.

    tracker = _Tracker(tell)
    runtime = ctypes.c_void_p(_Context.from_address(id(context) + header).runtime)
    api.JS_SetHostPromiseRejectionTracker(runtime, tracker, None)
    return listener, tracker
