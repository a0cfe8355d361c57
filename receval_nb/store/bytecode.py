"""What a function's compiled code says: a hash of it without comments or docstrings, and the names that it uses."""

import dis
import functools
import re
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from receval_nb.io.files import content_hash

_NAMING = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
#: The operations of `["NAME"]`, `("NAME")` and `("NAME", default)`.
_CONSTANT_LOOKUP = re.compile(r"LOAD_CONST (LOAD_(CONST|FAST|GLOBAL) )?(PRECALL|CALL|BINARY_SUBSCR|STORE_SUBSCR)")


class Code(NamedTuple):
    digest: str
    #: Each operation with its argument, those of the functions inside it included.
    steps: list[tuple[str, Any]]

    def arguments(self, *operations: str) -> list[Any]:
        """Return the distinct arguments of these operations, in order."""
        return list(dict.fromkeys(argument for operation, argument in self.steps if operation in operations))

    @property
    def names(self) -> list[str]:
        """The globals and attributes that it reads."""
        return self.arguments(*_NAMING)

    @property
    def texts(self) -> list[str]:
        """Its constant strings."""
        return [argument for operation, argument in self.steps if operation == "LOAD_CONST" and type(argument) is str]

    def environment_variables(self) -> Iterator[str | None]:
        """Yield the name of each environment variable that it uses, or None where the name is not written out."""
        for place, (operation, argument) in enumerate(self.steps):
            if operation in _NAMING and argument in ("environ", "getenv"):
                after = [step for step in self.steps[place + 1 : place + 7] if step[0] != "PUSH_NULL"]
                after = after[1:] if after[0][1] in ("get", "setdefault") else after
                is_constant = _CONSTANT_LOOKUP.match(" ".join(operation for operation, _ in after))
                yield str(after[0][1]) if is_constant else None


@functools.lru_cache(maxsize=4096)
def read_code(code: types.CodeType) -> Code:
    own: list[tuple[str, Any]] = []
    inner: list[tuple[str, Any]] = []
    for step in dis.get_instructions(code):
        argument = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
        if isinstance(argument, types.CodeType):
            argument, steps = read_code(argument)
            inner += steps
        if step.opname == "STORE_NAME" and argument in ("__doc__", "__firstlineno__"):
            own.pop()
        elif step.opname != "NOP":
            own.append((step.opname, sorted(argument, key=repr) if isinstance(argument, frozenset) else argument))
    signature = [code.co_varnames, code.co_argcount, code.co_kwonlyargcount, code.co_exceptiontable]
    return Code(content_hash(repr([signature, own])), own + inner)


def source_hash(file: Path) -> str:
    return read_code(compile(file.read_bytes(), file.name, "exec")).digest
