"""ONNX Runtime's exceptions. Each is also the one that Smalti raises for the same cause."""

from smalti import _engine

__all__ = [
    "EPFail",
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "NoSuchFile",
    "NotImplemented",
    "RuntimeException",
]


class Fail(_engine.Error): ...


class EPFail(_engine.Error): ...


class RuntimeException(_engine.Error): ...


class InvalidArgument(_engine.InvalidInputError): ...


class InvalidGraph(_engine.InvalidInputError): ...


class InvalidProtobuf(_engine.InvalidInputError): ...


class NoSuchFile(_engine.FileError): ...


class NotImplemented(_engine.UnsupportedError): ...


# ONNX Runtime divides these causes more finely than Smalti does, so each stands for all of its own.
class BadModel(InvalidProtobuf, InvalidGraph, InvalidArgument, Fail): ...


class UnsupportedModel(NotImplemented, InvalidGraph, Fail): ...


class BadInput(InvalidArgument, RuntimeException, Fail): ...


AT_LOAD: dict[type, type[Exception]] = {
    _engine.InvalidInputError: BadModel,
    _engine.UnsupportedError: UnsupportedModel,
    _engine.FileError: NoSuchFile,
}
AT_RUN: dict[type, type[Exception]] = {
    _engine.InvalidInputError: BadInput,
    _engine.UnsupportedError: NotImplemented,
}


def translated(error: Exception, kinds: dict[type, type[Exception]]) -> Exception:
    return kinds[type(error)](*error.args) if type(error) in kinds else error
