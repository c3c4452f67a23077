"""Translate one PTX kernel to C++, a statement for an instruction. An unknown one is an error.

Approximate instructions are computed exactly, and denormals are kept.
"""

import re

# By opcode and the modifiers that matter. {0}, {1}, ... are the sources, and {T} their type.
EXPRESSIONS = {
    "mov": "{0}",
    "cvta.to.global": "{0}",
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "mul.lo": "{0} * {1}",
    "mad.lo": "{0} * {1} + {2}",
    "mul.hi": "(__int128){0} * {1} >> 8 * sizeof({T})",
    "div": "{0} / {1}",
    "rem": "{0} % {1}",
    "neg": "-{0}",
    "abs": "std::abs({0})",
    "min": "{0} < {1} || {1} != {1} ? {0} : {1}",  # a NaN loses
    "max": "{0} > {1} || {1} != {1} ? {0} : {1}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "{0} ^ ({T})-1",
    "shl": "{0} << {1}",
    "shr": "{0} >> {1}",
    "bfi": "{1} & ~((1ull << {3}) - 1 << {2}) | ({0} & (1ull << {3}) - 1) << {2}",
    "selp": "{2} ? {0} : {1}",
    "fma": "fmaf({0}, {1}, {2})",
    "fma.rm": "fma_down({0}, {1}, {2})",
    "copysign": "copysignf({1}, {0})",
    "sqrt": "sqrtf({0})",
    "rsqrt": "1 / sqrtf({0})",
    "rcp": "1 / {0}",
    "ex2": "exp2f({0})",
}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
UNORDERED = {"ltu": ">=", "leu": ">", "gtu": "<=", "geu": "<", "neu": "=="}  # true unless this is
IGNORED = {"ftz", "rn", "approx", "uni", "nc"}
TEMPLATE = """#include "runtime.hpp"
static State kernel(Thread& t) {{
    u64* r = t.r;
    switch (t.resume) {{ {jumps} }}
    {body}
    return ENDED;
}}
extern "C" const char* run(u32* shape, u64* args, u64* memory, int arrays) {{
    return launch(kernel, {registers}, {shared}, shape, args, memory, arrays);
}}
"""


def entries(ptx):
    """Each kernel's parameters, as (type, name), and its body."""
    ptx = re.sub(r"//.*", "", ptx)
    parts = ptx.split(".entry ")[1:]
    found = [re.match(r"(\w+)\((.*?)\)[^{]*\{(.*)\}", part, re.DOTALL).groups() for part in parts]
    return {name: (re.findall(r"\.param \.(\w+) (\w+)", head), body) for name, head, body in found}


class Translation:
    def __init__(self, ptx, name):
        self.parameters, body = entries(ptx)[name]
        self.registers, self.symbols, self.shared_size, self.waits = {}, {}, 0, 0
        for symbol, size in re.findall(r"\.shared \.align \d+ \.b8 (\w+)\[(\d+)\]", ptx):
            if re.search(rf"\b{symbol}\b", body):
                self.symbols[symbol] = self.shared_size
                self.shared_size += -(-int(size) // 16) * 16
        lines = [self.statement(text.strip()) for text in body.replace(":\n", ":;").split(";")]
        jumps = "".join(f"case {n}: goto resume{n}; " for n in range(1, self.waits + 1))
        self.code = TEMPLATE.format(
            jumps=jumps,
            body="\n".join(lines),
            registers=len(self.registers),
            shared=self.shared_size,
        )

    def bits(self, operand):
        if special := re.fullmatch(r"%(n?tid|n?ctaid)\.([xyz])", operand):
            return f"{'t.' * (special[1] == 'tid')}{special[1]}[{'xyz'.index(special[2])}]"
        if operand == "%laneid":
            return "t.number % 32"
        if re.fullmatch(r"%(r|rd|rs|f|p)\d+", operand):
            return f"r[{self.registers.setdefault(operand, len(self.registers))}]"
        if operand.startswith("0f"):
            return f"0x{operand[2:]}"
        number = self.symbols[operand] if operand in self.symbols else int(operand.rstrip("U"), 0)
        return f"{number % 2**64}ull"

    def value(self, operand, kind):
        return f"as<{kind}>({self.bits(operand)})"

    def assign(self, operand, kind, expression):
        return f"{self.bits(operand)} = raw<{kind}>({expression});"

    def wait(self, state, *offers, orders_memory=False):
        self.waits += 1
        offered = "".join(f"t.offered[{i}] = {self.bits(x)}; " for i, x in enumerate(offers))
        ordering = f"t.orders_memory = {orders_memory:d};"
        return f"{offered}{ordering} t.resume = {self.waits}; return {state}; resume{self.waits}:;"

    def statement(self, text):
        if not text or text.startswith((".reg", ".shared", ".pragma")):
            return ""
        if text.endswith(":"):
            return f"{text};"
        negated, guard, opcode, rest = re.fullmatch(
            r"(?:@(!?)(%p\d+)\s+)?(\S+)\s*(.*)", text
        ).groups()
        parts = [part for part in opcode.split(".") if part not in IGNORED]
        code = self.instruction(parts, re.findall(r"[^\s,{}|]+", rest))
        return f"if ({negated}{self.bits(guard)}) {{ {code} }}" if guard else code

    def instruction(self, parts, operands):
        match parts, operands:
            case ["ret"], []:
                return "return ENDED;"
            case ["bra"], [label]:
                return f"goto {label};"
            case ["bar", "sync"], ["0"]:
                return self.wait("AT_BARRIER")
            case ["bar", "warp", "sync"], [_]:
                return self.wait("AT_WARP", orders_memory=True)
            case ["shfl", "sync", "bfly", "b32"], [to, valid, value, distance, _, _]:
                source = f"exchanged[t.number % 32 ^ {self.bits(distance)}][0]"
                results = f"{self.bits(to)} = {source}; {self.bits(valid)} = 1;"
                return self.wait("AT_WARP", value) + results
            case ["mma", "sync", "aligned", "m16n8k8", "row", "col", "f32", "f16", "f16", "f32"], _:
                sums = (
                    f"tensor_core(t.number % 32, {i}, {self.value(operands[7 + i], 'f32')})"
                    for i in range(4)
                )
                results = (self.assign(to, "f32", total) for to, total in zip(operands, sums))
                return self.wait("AT_WARP", *operands[4:7]) + "".join(results)
            case ["ld", "param", kind], [to, place]:
                index = [name for _, name in self.parameters].index(place.strip("[]"))
                return self.load(to, kind, f"as<{kind}>(params[{index}])")
            case ["ld" | "st" as move, kind], _:  # generic: no other space's address is ever made
                return self.instruction([move, "global", kind], operands)
            case ["ld", space, kind], [to, place]:
                return self.load(to, kind, self.memory(space, kind, place, write=False))
            case ["st", space, kind], [place, value]:
                return f"{self.memory(space, kind, place, write=True)} = {self.value(value, kind)};"
            case ["mov", "b32"], [to, low, high]:
                return self.assign(to, "u32", f"{self.value(low, 'u16')} | {self.bits(high)} << 16")
            case ["cvt", "sat", "f32", "f32"], [to, value]:
                return self.assign(to, "f32", f"fminf(fmaxf({self.value(value, 'f32')}, 0), 1)")
            case ["cvt", to_kind, kind], [to, value]:
                return self.assign(to, to_kind, self.value(value, kind))
            case ["mul", "wide", kind], [to, a, b]:
                wide = f"{kind[0]}{2 * int(kind[1:])}"
                return self.assign(
                    to, wide, f"({wide}){self.value(a, kind)} * {self.value(b, kind)}"
                )
            case ["setp", test, kind], [to, a, b]:
                a, b = self.value(a, kind), self.value(b, kind)
                holds = (
                    f"!({a} {UNORDERED[test]} {b})"
                    if test in UNORDERED
                    else f"{a} {COMPARISONS[test]} {b}"
                )
                return self.assign(to, "pred", holds)
            case [*name, kind], [to, *sources] if ".".join(name) in EXPRESSIONS:
                values = [self.value(x, "pred" if x.startswith("%p") else kind) for x in sources]
                return self.assign(to, kind, EXPRESSIONS[".".join(name)].format(*values, T=kind))
        raise NotImplementedError(f"PTX instruction {'.'.join(parts)} {operands}")

    def load(self, to, kind, expression):
        return self.assign(to, "s64" if kind.startswith("s") else kind, expression)  # with its sign

    def memory(self, space, kind, place, write):
        address = " + ".join(map(self.bits, place.strip("[]").split("+")))
        return {
            "global": f"global_at<{kind}>({address})",
            "shared": f"shared_at<{kind}>(t, {address}, {write:d})",
        }[space]
