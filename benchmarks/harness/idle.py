"""A task that does nothing, in a module that workers can import."""


def answer(_carried: object, result: object) -> object:
    return result
