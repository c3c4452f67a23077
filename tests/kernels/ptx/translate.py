"""Translate one PTX kernel to C++, a statement for an instruction. An unknown one is an error.

Approximate instructions are computed exactly, and denormals are kept.
"""

import re

# By opcode and the modifiers that matter. {0}, {1}, ... are the sources, and {T} their type.
EXPRESSIONS = {
    "mov": "{0}",
    "cvta.to.global": "{0}",
    "cvta.shared": "{0} + SHARED_WINDOW",
    "cvta.to.shared": "{0} - SHARED_WINDOW",
    "cvta.local": "{0} + LOCAL_WINDOW",
    "cvta.const": "{0} + CONST_WINDOW",
    "add.rz": "add_towards_zero({0}, {1})",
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
    "shl": "{1} < 8 * sizeof({T}) ? {0} << {1} : 0",
    "shr": "{0} >> {1}",
    "bfi": "{1} & ~((1ull << {3}) - 1 << {2}) | ({0} & (1ull << {3}) - 1) << {2}",
    "bfe": "{0} >> {1} & (1ull << {2}) - 1",
    "shf.r.wrap": "((u64){1} << 32 | {0}) >> {2} % 32",
    "shf.l.wrap": "((u64){1} << 32 | {0}) << {2} % 32 >> 32",
    "prmt": "permuted({0}, {1}, {2})",
    "selp": "{2} ? {0} : {1}",
    "fma": "std::fma({0}, {1}, {2})",
    "fma.rm": "fma_down({0}, {1}, {2})",
    "copysign": "std::copysign({1}, {0})",
    "sqrt": "std::sqrt({0})",
    "rsqrt": "1 / sqrtf({0})",
    "rcp": "1 / {0}",
    "ex2": "exp2f({0})",
    "lg2": "log2f({0})",
    "popc": "__builtin_popcountll({0})",
    "clz": "8 * sizeof({T}) - ({0} ? 64 - __builtin_clzll({0}) : 0)",
    "bfind.shiftamt": "{0} ? __builtin_clz({0}) : -1",
    "brev": "reversed({0})",
}
# Of an atomic, whose {0} is the old value. The others are among the expressions.
UPDATES = {
    "exch": "{1}",
    "cas": "{0} == {1} ? {2} : {0}",
    "inc": "{0} >= {1} ? 0 : {0} + 1",
    "dec": "{0} == 0 || {0} > {1} ? {1} : {0} - 1",
}
ROUNDINGS = {"rzi": "std::trunc", "rni": "std::rint", "rmi": "std::floor", "rpi": "std::ceil"}
SOURCE_LANES = {"idx": "{} % 32", "up": "lane - {}", "down": "lane + {}", "bfly": "lane ^ {}"}
VOTES = {
    "ballot": "offering(t, 1)",
    "any": "offering(t, 1) != 0",
    "all": "offering(t, 0) == 0",
    "uni": "!offering(t, 0) || !offering(t, 1)",
}
BLOCK_VOTES = {
    "popc": "block_votes",
    "or": "block_votes != 0",
    "and": "block_votes == ntid[0] * ntid[1] * ntid[2]",
}
SPECIAL = {
    "%laneid": "lane",
    "%lanemask_lt": "(1u << lane) - 1",
    "%dynamic_smem_size": "dynamic_size",
}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
UNORDERED = {"ltu": ">=", "leu": ">", "gtu": "<=", "geu": "<", "neu": "=="}  # true unless this is
IGNORED = {"ftz", "rn", "approx", "nc", "volatile"}
TEMPLATE = """#include "runtime.hpp"
static State kernel(Thread& t) {{
    u64* r = t.r;
    u32 lane = t.number % 32;
    Chunk row;
    switch (t.resume) {{ {jumps} }}
    {body}
    return ENDED;
}}
extern "C" const char* run(u32* shape, u64* args, u64* memory, int arrays, u64* counts) {{
    constants = {{{constants}}};
    return launch(kernel, {registers}, {shared}, shape, args, memory, arrays, counts);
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
        for symbol in re.findall(r"\.extern \.shared .* (\w+)\[\]", ptx):
            self.symbols[symbol] = self.shared_size
        constants = []
        for symbol, values in re.findall(r"\.const .* (\S+)\[\d+\] = \{(.*)\}", ptx):
            self.symbols[symbol] = len(constants)
            constants += values.split(",")
        self.symbols["__local_depot0"] = 0
        body = re.sub(r"(?m)^\s*[{}]\s*$", "", body)  # the scopes of temporary registers
        body = re.sub(r"\{ \.reg \.b16 tmp;(.*); \}", r"\1;", body)
        lines = [self.statement(text.strip()) for text in body.replace(":\n", ":;").split(";")]
        jumps = "".join(f"case {n}: goto resume{n}; " for n in range(1, self.waits + 1))
        self.code = TEMPLATE.format(
            jumps=jumps,
            body="\n".join(lines),
            registers=len(self.registers),
            shared=self.shared_size,
            constants=",".join(constants),
        )

    def bits(self, operand):
        if special := re.fullmatch(r"%(n?tid|n?ctaid)\.([xyz])", operand):
            return f"{'t.' * (special[1] == 'tid')}{special[1]}[{'xyz'.index(special[2])}]"
        if operand in SPECIAL:
            return SPECIAL[operand]
        if re.fullmatch(r"%((r|rd|rs|f|fd|p)\d+|temp|SPL?)|tmp", operand):
            return f"r[{self.registers.setdefault(operand, len(self.registers))}]"
        if operand.startswith(("0f", "0d")):
            return f"0x{operand[2:]}"
        number = self.symbols[operand] if operand in self.symbols else int(operand.rstrip("U"), 0)
        return f"{number % 2**64}ull"

    def value(self, operand, kind):
        bits = self.bits(operand)
        return f"({bits} != 0)" if kind == "pred" else f"as<{kind}>({bits})"  # true may be -1

    def assign(self, operand, kind, expression):
        return f"{self.bits(operand)} = raw<{kind}>({expression});"

    def wait(self, state, *offers, mask="-1", orders_memory=False):
        self.waits += 1
        offered = "".join(
            f"t.offered[{i}] = {x}; " for i, x in enumerate([*offers, 0, 0][: max(len(offers), 2)])
        )
        ordering = f"t.orders_memory = {orders_memory:d}; t.mask = {self.bits(mask)};"
        return f"{offered}{ordering} t.resume = {self.waits}; return {state}; resume{self.waits}:;"

    def statement(self, text):
        if not text or text.startswith((".reg", ".shared", ".local", ".pragma")):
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
            case ["membar" | "nanosleep", _], _:
                return ";"
            case ["bra"] | ["bra", "uni"], [label]:
                return f"goto {label};"
            case ["bar", "sync"], ["0"]:
                return self.wait("AT_BARRIER")
            case ["bar", "red", vote, kind], [to, "0", predicate]:
                waiting = self.wait("AT_BARRIER", self.bits(predicate))
                return waiting + self.assign(to, kind, BLOCK_VOTES[vote])
            case ["bar", "warp", "sync"], [mask]:
                return self.wait("AT_WARP", mask=mask, orders_memory=True)
            case ["activemask", "b32"], [to]:
                return self.wait("AT_WARP", mask="0") + self.assign(to, "u32", "t.mask")
            case ["shfl", "sync", mode, "b32"], [to, valid, value, distance, _, mask]:
                source = SOURCE_LANES[mode].format(self.value(distance, "u32"))
                results = f"{self.bits(to)} = shuffled(t, {source}); {self.bits(valid)} = 1;"
                return self.wait("AT_WARP", self.bits(value), mask=mask) + results
            case ["vote", "sync", vote, kind], [to, predicate, mask]:
                waiting = self.wait("AT_WARP", self.bits(predicate), mask=mask)
                return waiting + self.assign(to, kind, VOTES[vote])
            case ["match", mode, "sync", "b64"], [to, *same, value, mask]:
                halves = self.bits(value), f"{self.bits(value)} >> 32"
                lanes = f"offering(t, {', '.join(halves)})"
                if mode == "all":
                    lanes = f"({self.bits(*same)} = {lanes} == t.mask) ? t.mask : 0"
                return self.wait("AT_WARP", *halves, mask=mask) + self.assign(to, "u32", lanes)
            case ["atom", *space, update, kind], [to, place, *sources]:
                memory = self.memory("".join(space), kind, place, "ATOMIC")
                values = [memory, *(self.value(x, kind) for x in sources)]
                new = (EXPRESSIONS | UPDATES)[update].format(*values, T=kind)
                return (
                    f"{{ {kind} old = {memory}; {memory} = {new}; {self.assign(to, kind, 'old')} }}"
                )
            case ["mma", "sync", "aligned", shape, "row", "col", "f32", kind, _, "f32"], _:
                halves = {"m16n8k8": 1, "m16n8k16": 2}[shape]
                sums = (
                    f"tensor_core<{kind}>(lane, {i}, {halves}, {self.value(c, 'f32')})"
                    for i, c in enumerate(operands[-4:])
                )
                results = (self.assign(to, "f32", total) for to, total in zip(operands, sums))
                return self.wait("AT_WARP", *map(self.bits, operands[4:-4])) + "".join(results)
            case ["ldmatrix", "sync", "aligned", "m8n8", "x4", *turned, "shared", "b16"], _:
                row = f"row = {self.memory('shared', 'Chunk', operands[4], 'READ')}; "
                waiting = self.wait("AT_WARP", *(f"row.at[{i}]" for i in range(4)))
                squares = (f"from_square(lane, {i}, {len(turned)})" for i in range(4))
                return row + waiting + "".join(map(self.assign, operands, ["u32"] * 4, squares))
            case ["cp", "async", "cg", "shared", "global"], [to, place, "16"]:
                return f"start_copy(t, {self.address(to)}, {self.address(place)});"
            case ["cp", "async", "wait_all"], []:
                return "finish_copies(t);"
            case ["cvt", "f16x2" | "bf16x2" as pair, "f32"], [to, high, low]:
                high, low = (f"raw<{pair[:-2]}>({self.value(x, 'f32')})" for x in (high, low))
                return self.assign(to, "u32", f"{low} | {high} << 16")
            case ["ld", *space, "v2" | "v4" as count, kind], [*tos, place]:
                memory = self.memory("".join(space), f"Vector<{kind}, {count[1]}>", place, "READ")
                loads = (self.load(to, kind, f"v.at[{i}]") for i, to in enumerate(tos))
                return f"{{ auto v = {memory}; {''.join(loads)} }}"
            case ["st", *space, "v2" | "v4" as count, kind], [place, *values]:
                memory = self.memory("".join(space), f"Vector<{kind}, {count[1]}>", place, "WRITE")
                return f"{memory} = {{{', '.join(self.value(x, kind) for x in values)}}};"
            case ["ld", "param", kind], [to, place]:
                index = [name for _, name in self.parameters].index(place.strip("[]"))
                return self.load(to, kind, f"as<{kind}>(params[{index}])")
            case ["ld", *space, kind], [to, place]:
                return self.load(to, kind, self.memory("".join(space), kind, place, "READ"))
            case ["st", *space, kind], [place, value]:
                memory = self.memory("".join(space), kind, place, "WRITE")
                return f"{memory} = {self.value(value, kind)};"
            case ["mov", "b64"], [low, high, whole] if whole.startswith(("%rd", "%fd")):
                halves = (low, self.bits(whole)), (high, f"{self.bits(whole)} >> 32")
                return "".join(self.assign(to, "u32", half) for to, half in halves)
            case ["mov", "b64"], [to, low, high]:
                return self.assign(
                    to, "u64", f"{self.value(low, 'u32')} | (u64){self.bits(high)} << 32"
                )
            case ["cvt", rounding, to_kind, kind], [to, value] if rounding in ROUNDINGS:
                whole = f"{ROUNDINGS[rounding]}({self.value(value, kind)})"
                return self.assign(
                    to, to_kind, whole if to_kind == kind else f"saturated<{to_kind}>({whole})"
                )
            case ["setp", "nan", kind], [to, a, b]:
                return self.assign(
                    to, "pred", f"std::isunordered({self.value(a, kind)}, {self.value(b, kind)})"
                )
            case ["mov", "b32"], [low, high, whole] if re.fullmatch(r"%r\d+", whole):
                halves = (low, self.bits(whole)), (high, f"{self.bits(whole)} >> 16")
                return "".join(self.assign(to, "u16", half) for to, half in halves)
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

    def address(self, place):
        return " + ".join(map(self.bits, place.strip("[]").split("+")))

    def memory(self, space, kind, place, how):
        address = self.address(place)
        return {
            "global": f"global_at<{kind}>(t, {address}, {how})",
            "shared": f"shared_at<{kind}>(t, {address}, {how})",
            "local": f"local_at<{kind}>(t, {address})",
            "const": f"const_at<{kind}>({address})",
            "": f"generic_at<{kind}>(t, {address}, {how})",
        }[space]
