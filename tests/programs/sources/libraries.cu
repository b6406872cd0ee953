// Thrust, cub's device-wide calls and NVTX.
#include <nvtx3/nvToolsExt.h>
#include <thrust/device_vector.h>
#include <thrust/sort.h>

#include <cub/device/device_scan.cuh>

int main() {
    constexpr int n = 5000;
    std::vector<int> shuffled(n);
    for (int i = 0; i < n; ++i) shuffled[i] = i * 7 % n;
    thrust::device_vector<int> keys(shuffled.begin(), shuffled.end()), sums(n);

    nvtxRangePushA("sort <keys>");
    thrust::sort(keys.begin(), keys.end());
    nvtxRangePop();
    printf("%d %d\n", (int)keys[1234], thrust::reduce(keys.begin(), keys.end()));

    size_t nbytes;
    cub::DeviceScan::InclusiveSum(nullptr, nbytes, keys.begin(), sums.begin(), n);
    thrust::device_vector<char> storage(nbytes);
    cub::DeviceScan::InclusiveSum(storage.data().get(), nbytes, keys.begin(), sums.begin(), n);
    printf("%d\n", (int)sums[100]);
}
