"""Warnings about results that rest on values that Mapo made up."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from mapo.compiler import ptx
from mapo.kernel import Launch
from mapo.model.traffic import SiteTraffic

# A register by its function's first instruction and its name, or an array by -1 and its name.
_Holder = tuple[int, str]
_ARRAY = -1
_WITHOUT_RESULT = ("st", "red", "bra", "call", "bar", "barrier", "cp")


def made_up_value_warnings(
    launch: Launch, module: ptx.Module, rows: Sequence[SiteTraffic], lines: list[int]
) -> Iterator[str]:
    if launch.defaulted:
        values = ", ".join(
            f"{name}={launch.scalars[name]:g}" if name in launch.scalars else name
            for name in launch.defaulted
        )
        yield f"no value was given, so Mapo chose {values}; set any that decides a branch with --arg"
    flows, addresses = _flows(module, rows)
    for name, buffer in launch.buffers.items():
        if buffer.data is None and buffer.fill.kind == "random":
            sites = [site for holder in _reached((_ARRAY, name), flows) for site in addresses.get(holder, ())]
            if sites:
                yield (
                    f"the made-up values of `{name}` reach an address on line {lines[min(sites)]}, so the "
                    f"traffic there may be unlike yours; give real data (--arg {name}=@file.npy) or a fill"
                )


def _flows(
    module: ptx.Module, rows: Sequence[SiteTraffic]
) -> tuple[dict[_Holder, set[_Holder]], dict[_Holder, list[int]]]:
    """Where each holder's value can go, in any order of execution; and the sites that it is an address of."""
    arrays = defaultdict(list)
    for row in rows:
        arrays[row.site].append((_ARRAY, row.array))
    flows: dict[_Holder, set[_Holder]] = defaultdict(set)
    addresses = defaultdict(list)
    for function in module.functions.values():
        for instruction in module.instructions[function.start : function.stop]:
            own = [[(function.start, name) for name in _registers(part)] for part in instruction.operands]
            results = own.pop(0) if own and instruction.opcode not in _WITHOUT_RESULT else []
            sources = [holder for holders in own for holder in holders]
            memory = arrays.get(instruction.index, [])
            for source in sources:
                flows[source].update(results, memory)
            for array in memory:
                flows[array].update(results)
            for operand in instruction.operands if memory else ():
                if isinstance(operand, ptx.Address) and isinstance(operand.base, ptx.Register):
                    addresses[function.start, operand.base.name].append(instruction.index)
    return flows, addresses


def _registers(operand: ptx.Operand) -> Iterator[str]:
    """The registers whose values an operand carries. An address carries none."""
    if isinstance(operand, ptx.Register):
        yield operand.name
    elif isinstance(operand, ptx.Vector):
        for item in operand.items:
            yield from _registers(item)
    elif isinstance(operand, ptx.Pair):
        yield from (*_registers(operand.first), *_registers(operand.second))


def _reached(start: _Holder, flows: dict[_Holder, set[_Holder]]) -> set[_Holder]:
    reached, edge = {start}, {start}
    while edge := {target for holder in edge for target in flows.get(holder, ())} - reached:
        reached |= edge
    return reached
