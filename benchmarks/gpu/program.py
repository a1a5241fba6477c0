"""Reads a program that XLA has compiled for a GPU: its kernels, its traffic, and its faults."""

import functools
import math
import re
from typing import NamedTuple

_BYTES = {"pred": 1, "token": 0}
_ARRAY = re.compile(r"\b([a-z]+\d*)\w*\[([\d,]*)\]")
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?(%\S+) = (.*?) ([a-z][\w-]*)\((.*?)\)(, .*)?$")
# These only name or regroup buffers.
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier"}
_CONTROL = {"while", "conditional", "call", "async-start"}
_COLLECTIVES = ("all-", "collective-", "reduce-scatter", "ragged-all-to-all")
_HOST_TRANSFERS = {"infeed", "outfeed", "send", "recv"}
# NVIDIA's libraries and XLA's own GPU calls. Any other target is a callback or a CPU kernel.
_GPU_TARGET = re.compile(r"__cudnn|__cublas|__cub\$|__gpu\$|cu_|cusolver|xla\.gpu\.")


class Instruction(NamedTuple):
    name: str
    shape: str
    opcode: str
    operands: list[str]
    attributes: str

    def attribute(self, pattern):
        found = re.search(pattern, self.attributes)
        return found[1] if found else None

    @property
    def bodies(self):
        """The names of the computations that it runs as kernels of their own."""
        if self.opcode not in _CONTROL:
            return []
        named = r"(?:body|condition|calls|to_apply|computations?)=(\{.*?\}|%[\w.-]+)"
        return re.findall(r"%[\w.-]+", " ".join(re.findall(named, self.attributes)))

    @property
    def size(self):
        """The bytes of its result, without the workspace that a library call also returns."""
        arrays = _ARRAY.findall(self.shape)
        if self.opcode == "custom-call" and len(arrays) > 1 and arrays[-1][0] in ("u8", "s8"):
            arrays.pop()
        return sum(
            (_BYTES[kind] if kind in _BYTES else int(re.sub(r"\D", "", kind)) / 8)
            * math.prod(int(side) for side in sides.split(",") if side)
            for kind, sides in arrays
        )


class Work(NamedTuple):
    """What one device does in a call. A loop of unknown length counts once.

    Attributes:
        kernels: The launches: fusions, library calls and copies.
        moved: The bytes of their operands and results.
        turns: The turns of all loops, which follow each other.
        sums: The all-reduces.
        chained_sums: The most all-reduces of which each needs the result of the one before.
    """

    kernels: int = 0
    moved: float = 0
    turns: int = 0
    sums: int = 0
    chained_sums: int = 0


class Program:
    """The text of an optimised HLO module."""

    def __init__(self, text):
        self.computations, self.entry = {}, None
        for line in text.splitlines():
            if header := re.match(r"(ENTRY )?(%\S+) \(.*\{$", line):
                current = self.computations[header[2]] = {}
                self.entry = header[2] if header[1] else self.entry
            elif found := _INSTRUCTION.match(line):
                name, shape, opcode, operands, attributes = found.groups("")
                operands = re.findall(r"%[\w.-]+" if opcode != "parameter" else r"\d+", operands)
                current[name] = Instruction(name, shape, opcode, operands, attributes)
        if self.entry is None:
            raise ValueError("the text is not an HLO module")

    def _reducer(self, instruction):
        body = self.computations[instruction.attribute(r"to_apply=(%[\w.-]+)")]
        return {step.opcode for step in body.values()} - {"parameter", "convert"}

    def faults(self):
        """Each collective that is not a sum, host callback and CPU kernel, with its origin."""
        for computation in self.computations.values():
            for instruction in computation.values():
                fault = instruction.opcode.removesuffix("-start")
                if fault.endswith("-done"):
                    continue
                if fault == "all-reduce":
                    if (reducer := self._reducer(instruction)) == {"add"}:
                        continue
                    fault += f" by {', '.join(sorted(reducer))}"
                elif fault == "custom-call":
                    fault = instruction.attribute(r'custom_call_target="(.*?)"')
                    if _GPU_TARGET.match(fault):
                        continue
                elif not fault.startswith(_COLLECTIVES) and fault not in _HOST_TRANSFERS:
                    continue
                origin = instruction.attribute(r'op_name="(.*?)"')
                yield f"{fault} in {origin or instruction.name}"

    def traffic(self, computation, instruction):
        """The bytes that a kernel writes and reads: each operand once, or the slices it takes."""
        known = self.computations[computation]
        read = [known[name].size for name in instruction.operands]
        if instruction.opcode == "fusion":
            body = self.computations[instruction.attribute(r"calls=(%[\w.-]+)")].values()
            for parameter in (step for step in body if step.opcode == "parameter"):
                users = [step for step in body if parameter.name in step.operands]
                if users and all(user.opcode in ("slice", "dynamic-slice") for user in users):
                    number = int(parameter.operands[0])
                    read[number] = min(read[number], sum(user.size for user in users))
        return instruction.size + sum(read)

    @functools.cache  # noqa: B019
    def work(self, computation=None):
        computation = computation or self.entry
        total, depths = [0, 0, 0, 0], {}
        for step in self.computations[computation].values():
            own = Work()
            if step.bodies:
                trips = int(step.attribute(r'"known_trip_count":\{"n":"(\d+)"') or 1)
                combine = max if step.opcode == "conditional" else sum
                parts = zip(*map(self.work, step.bodies), strict=True)
                own = Work(*(trips * combine(part) for part in parts))
                own = own._replace(turns=own.turns + trips * (step.opcode == "while"))
            elif step.opcode in ("all-reduce", "all-reduce-start"):
                own = Work(sums=1, chained_sums=1)
            elif step.opcode not in _FREE and not step.opcode.endswith("-done"):
                own = Work(kernels=1, moved=self.traffic(computation, step))
            total = [a + b for a, b in zip(total, own, strict=False)]
            before = max((depths.get(name, 0) for name in step.operands), default=0)
            depths[step.name] = before + own.chained_sums
        return Work(*total, max(depths.values()))
