"""Reads through a pickle without building anything, to refuse one that would cost far more than its size.

Python's unpickler believes the lengths and memo places that it is given, and a few bytes can nest or repeat an
object until hashing or copying it never ends.
"""

import io
import pickletools

_MOST_OPCODES = 500_000
"""A tensor takes about 35."""
_COST_PER_OPCODE, _FREE_COST, _HIGHEST_COST = 50, 10_000, 30_000_000
_FILLING = {"APPEND", "APPENDS", "SETITEM", "SETITEMS", "ADDITEMS", "BUILD"}

type _Size = list[int]
"""How many objects one is made of, in a cell that all references to it share."""


def check_cost(file: io.BytesIO) -> None:
    """Refuse a costly pickle at the file's place, and go back there. An object counts each time that it is used."""
    start, cost = file.tell(), 0
    stack: list[_Size] = []
    marks: list[int] = []
    memo: dict[object, _Size] = {}
    for count, (opcode, argument, _) in enumerate(pickletools.genops(file)):
        name = opcode.name
        if name == "MARK":
            marks.append(len(stack))
        elif name.endswith("PUT") or name == "MEMOIZE":
            if isinstance(argument, int) and argument > count:
                raise ValueError("its pickle keeps more objects than it makes")
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name.endswith("GET") or name == "DUP":
            stack.append(stack[-1] if name == "DUP" else memo[argument])
        elif opcode.stack_before or opcode.stack_after:
            marked = pickletools.markobject in opcode.stack_before
            first = marks.pop() - (name in _FILLING) if marked else len(stack) - len(opcode.stack_before)
            if first < (marks[-1] if marks else 0):
                raise ValueError("its pickle takes objects that are not there")
            taken, stack[first:] = stack[first:], []
            made = taken.pop(0) if name in _FILLING else [1]
            used = sum(size for (size,) in taken)
            made[0], cost = made[0] + used, cost + used
            stack += [made] * len(opcode.stack_after)
        if count > _MOST_OPCODES:
            raise ValueError(f"its pickle has over {_MOST_OPCODES} steps")
        if cost > min(_HIGHEST_COST, _FREE_COST + _COST_PER_OPCODE * count):
            raise ValueError("its pickle nests or repeats objects far more than a checkpoint does")
    file.seek(start)
