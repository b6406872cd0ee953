import psutil

from nvshmem_lab.backends.cpu.machine import compile_ir


def resident_after(compiles):
    for number in range(compiles):
        assert compile_ir(f"define i32 @f() {{ ret i32 {number} }}")
    return psutil.Process().memory_info().rss


def test_compiling_again_and_again_takes_no_more_memory():
    before = resident_after(20)
    assert resident_after(300) - before < 4 << 20
