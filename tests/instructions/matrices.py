"""Each variant of mma, wmma and wgmma in a kernel of its own, and the operands to run it on."""

import itertools
import re
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np

from nvshmem_lab.backends.cpu.instructions.hopper import matrices
from nvshmem_lab.backends.cpu.lowering.handlers import HANDLERS
from nvshmem_lab.compiler.ptx.syntax import bits_of, is_type

RECORDING = Path(__file__).with_name("recorded_matrices.npz")
# Each block takes one set of operands: of like sizes, of very unlike sizes, and any bits at all.
SETS, SET_BYTES = 3, 1 << 14

_FLOATS = {
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
    "f32": np.float32,
    "f64": np.float64,
}
_KERNEL = """
extern "C" __global__ void {name}(char* d, const char* a, const char* b, const char* c) {{
    const int set = blockIdx.x * {set_bytes};
    d += set, a += set, b += set, c += set;
    {body}
}}"""
_STAGING = """__shared__ __align__(1024) int4 staged[2][1024];
    for (int i = threadIdx.x; i < 1024; i += 128)
        staged[0][i] = ((int4*)a)[i], staged[1][i] = ((int4*)b)[i];
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    const auto described = [&](int which, unsigned long long rest) {
        return rest + ((__cvta_generic_to_shared(staged[which]) & 0x3ffff) >> 4);
    };
    """


class Probe(NamedTuple):
    """`types` are those of A, B and C."""

    label: str
    body: str
    types: tuple[str, str, str]
    threads: int = 32


def probes():
    in_warp = [each for each in _opcodes(matrices.multiply_in_warp) if ".rn." not in each]
    by_fragments = [each for each in in_warp if each.startswith("wmma") and _is_valid_wmma(each)]
    in_warpgroup = _opcodes(matrices.multiply_in_warpgroup)
    narrow = [each for each in in_warpgroup if ".m64n16k" in each]
    halves = "wgmma.mma_async.sync.aligned.m64n{}k16.f32.f16.f16"
    return [
        *(_mma(each) for each in in_warp if each.startswith("mma") and _has_one_accumulator(each)),
        *map(_wmma, by_fragments),
        *(_wgmma(each, swizzle=n % 4, a_in_registers=n % 3 == 0) for n, each in enumerate(narrow)),
        *(
            _wgmma(halves.format(24), swizzle, a_in_registers=False, transposes=transposes)
            for swizzle, transposes in itertools.product(range(4), [(0, 0), (0, 1), (1, 0)])
        ),
        _wgmma(halves.format(8), 1, a_in_registers=True, transposes=(0, 1), signs=(-1, 1), adds=0),
        _wgmma(halves.format(8), 1, a_in_registers=False, signs=(1, -1), start=32),
        _wgmma(halves.format(8), 1, a_in_registers=False, start=384, base_offset=3),
        _wgmma(halves.format(128), 1, a_in_registers=False, transposes=(1, 1), results=2),
    ]


def compiled(pool, chosen):
    kernels = (
        _KERNEL.format(name=f"k{n}", body=each.body, set_bytes=SET_BYTES)
        for n, each in enumerate(chosen)
    )
    return pool.compile("".join(kernels), arch="sm_90a")


def run(module, number, probe, **options):
    operands = [_operands(ptx_type, seed) for seed, ptx_type in enumerate(probe.types)]
    launch = module[f"k{number}"][SETS, probe.threads].options(**options)
    return launch(np.zeros(SETS * SET_BYTES, np.uint8), *operands)["d"][0].reshape(SETS, -1)


def _opcodes(handler):
    entries = itertools.chain.from_iterable(HANDLERS.values())
    return sorted({each for form, own in entries if own is handler for each in form.opcodes()})


def _parts(opcode):
    shape = map(int, re.search(r"m(\d+)n(\d+)k(\d+)", opcode).groups())
    return *shape, [each for each in opcode.split(".") if is_type(each)]


def _has_one_accumulator(opcode):
    *_, types = _parts(opcode)
    return types[0] == types[-1]


def _is_valid_wmma(opcode):
    *_, types = _parts(opcode)
    if len(types) == 2:
        return ".row.col." in opcode or types == ["f32", "f32"]
    needs_plain_layout = bits_of(types[1]) < 8 or "satfinite" in opcode or types[1] == "u8"
    return types[1] == types[2] and (".row.col." in opcode or not needs_plain_layout)


def _spelled(opcode):
    """ptxas wants an operation on bits after the types."""
    return re.sub(r"(\.(?:and|xor)\.popc)(.*)", r"\2\1", opcode)


class _Registers:
    """Registers of a block of inline PTX, which go to and from each thread's own bytes."""

    def __init__(self, name, ptx_type, elements):
        self.type = ptx_type if ptx_type in ("f32", "f64") else "b32"
        self.size = bits_of(self.type) // 8
        self.names = [f"{name}{n}" for n in range(elements * bits_of(ptx_type) // 8 // self.size)]
        self.declaration = f".reg .{self.type} {name}<{len(self.names)}>"

    def __str__(self):
        return "{" + ", ".join(self.names) + "}"

    def loads(self, pointer):
        return [
            f"ld.{self.type} {r}, [{pointer} + {n * self.size}]" for n, r in enumerate(self.names)
        ]

    def stores(self, pointer, count=None):
        last = enumerate(self.names[-(count or len(self.names)) :])
        return [f"st.{self.type} [{pointer} + {n * self.size}], {r}" for n, r in last]


def _assembly(statements, *inputs):
    text = "".join(f'"{each};"\n' for each in statements)
    operands = ", ".join(f'"l"({each})' for each in inputs)
    return f'asm volatile("{{" {text} "}}" :: {operands} : "memory");'


def _own(pointer):
    return f"{pointer} + 64 * threadIdx.x"


def _mma(opcode):
    m, n, k, (d, a, b, c) = _parts(opcode)
    sizes = {"d": (d, m * n), "a": (a, m * k), "b": (b, k * n), "c": (c, m * n)}
    held = [_Registers(name, kind, count // 32) for name, (kind, count) in sizes.items()]
    statements = [each.declaration for each in held]
    statements += [load for position in (1, 2, 3) for load in held[position].loads(f"%{position}")]
    statements += [f"{_spelled(opcode)} {', '.join(map(str, held))}", *held[0].stores("%0")]
    return Probe(opcode, _assembly(statements, *map(_own, "dabc")), (a, b, c))


def _wmma(opcode):
    """The result is stored as a matrix, and after that as each thread holds it."""
    m, n, k, (d, *factors, c) = _parts(opcode)
    (a, b), shape = factors or ("f16", "f16"), f"m{m}n{n}k{k}"
    layouts = re.findall("row|col", opcode)
    counts = [16, 16] if a == "f16" else [m * k // 32, k * n // 32]
    sizes = {"d": (d, m * n // 32), "a": (a, counts[0]), "b": (b, counts[1]), "c": (c, m * n // 32)}
    held = [_Registers(name, *size) for name, size in sizes.items()]
    stride = 384 // bits_of(a) if bits_of(a) < 16 else 48
    product = re.sub(r"(\.sync.*)(\.(?:and|xor)\.popc)", r"\2\1", opcode)
    product = re.sub(r"(\.satfinite)(.*)", r"\2\1", product)
    statements = [
        *(each.declaration for each in held),
        f"wmma.load.a.sync.aligned.{layouts[0]}.{shape}.{a} {held[1]}, [%1], {stride}",
        f"wmma.load.b.sync.aligned.{layouts[1]}.{shape}.{b} {held[2]}, [%2], {stride}",
        f"wmma.load.c.sync.aligned.{layouts[0]}.{shape}.{c} {held[3]}, [%3]",
        f"{product} {', '.join(map(str, held))}",
        f"wmma.store.d.sync.aligned.{layouts[1]}.{shape}.{d} [%0], {held[0]}, 40",
        *(held[0].stores("%4") if m >= n else ()),
    ]
    return Probe(opcode, _assembly(statements, *"dabc", _own("d + 8192")), (a, b, c))


def _wgmma(
    opcode,
    swizzle,
    a_in_registers,
    transposes=(0, 0),
    signs=(1, 1),
    adds=1,
    start=0,
    base_offset=0,
    results=None,
):
    m, n, k, (d, a, b) = _parts(opcode)
    accumulators, factor = _Registers("d", d, m * n // 128), _Registers("a", a, m * k // 128)
    settings = list(signs) if d != "s32" else []
    settings += transposes[a_in_registers:] if bits_of(a) == 16 else ()
    operands = [accumulators, factor if a_in_registers else "%3", "%4", "adds", *settings]
    statements = [
        *(accumulators.declaration, factor.declaration, ".reg .pred adds"),
        *(*accumulators.loads("%2"), *factor.loads("%1"), f"setp.ne.u32 adds, {adds}, 0"),
        "wgmma.fence.sync.aligned",
        f"{_spelled(opcode)} {', '.join(map(str, operands))}",
        *("wgmma.commit_group.sync.aligned", "wgmma.wait_group.sync.aligned 0"),
        *accumulators.stores("%0", results),
    ]
    along, across = 2048 if swizzle else 128, 1024
    rest = swizzle << 62 | base_offset << 49 | across // 16 << 32 | along // 16 << 16 | start // 16
    described = [f"described({which}, {rest}ull)" for which in (0, 1)]
    body = _STAGING + _assembly(statements, *map(_own, "dac"), *described)
    label = f"{opcode} {rest:#x} {int(a_in_registers)} {adds} {settings}"
    return Probe(label, body, (a, b, d), threads=128)


def _operands(ptx_type, seed):
    """RandomState's stream is frozen, so the recording need not hold them."""
    random = np.random.RandomState(seed)
    noise = np.frombuffer(random.bytes(SETS * SET_BYTES), np.uint8).copy()
    if ptx_type == "s32":  # so that sums overflow
        noise.view(np.int32)[: SET_BYTES // 8] = [2**31 - 9, 9 - 2**31] * (SET_BYTES // 16)
    if ptx_type in _FLOATS:
        dtype = _FLOATS[ptx_type]
        values, info = noise.view(dtype).reshape(SETS, -1), ml_dtypes.finfo(dtype)
        values[0] = random.uniform(-2, 2, values.shape[1])
        exponents = random.randint(max(info.minexp - info.nmant, -40), 5, values.shape[1])
        values[1] = random.uniform(-2, 2, values.shape[1]) * 2.0**exponents
    return noise
