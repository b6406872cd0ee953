import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from nvshmem_lab.runtime.heap import SEGMENT_BYTES, Heap


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 2 * SEGMENT_BYTES), st.booleans()), max_size=40), st.randoms()
)
def test_allocations_never_overlap_and_all_memory_comes_back(steps, random):
    heap = Heap()
    for nbytes, also_free in steps:
        if heap.take(nbytes, 0, False) is None:
            heap.segments.append(heap.plan_segment(nbytes))
            assert heap.take(nbytes, 0, False)
        if also_free:
            heap.give_back(random.choice(list(heap.live.values())), "freed")
            heap.drop_spare_segments()
        ranges = sorted(
            (each.offset, each.offset + max(each.nbytes, 1)) for each in heap.live.values()
        )
        assert all(end <= start for (_, end), (start, _) in itertools.pairwise(ranges))
    for allocation in list(heap.live.values()):
        heap.give_back(allocation, "freed")
    heap.drop_spare_segments()
    assert sum(segment.nbytes for segment in heap.segments) <= SEGMENT_BYTES
