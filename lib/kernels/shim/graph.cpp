// libtorch's CUDA graphs, which also see to its allocator and its random numbers.

#include "shim.h"

#ifdef LIBTORCH_HAS_CUDA
#include <ATen/cuda/CUDAGraph.h>

#include <memory>

using at::cuda::CUDAGraph;
#define WITH_CUDA(...) guarded([&] { __VA_ARGS__; })
#else
struct CUDAGraph {};
#define WITH_CUDA(...) strdup("this libtorch was built without CUDA")
#pragma GCC diagnostic ignored "-Wunused-parameter"
#endif

extern "C" {

Failure patois_graph_pool(uint64_t* pool) {
  return WITH_CUDA(*pool = at::cuda::graph_pool_handle().second);
}

// The allocator cannot give back its cache during a capture. Doing so waits for the device, so it is done only at need.
Failure patois_make_room(int index) {
  return WITH_CUDA({
    auto* allocator = c10::cuda::CUDACachingAllocator::get();
    auto [unused, total] = allocator->getMemoryInfo(static_cast<c10::DeviceIndex>(index));
    if (unused < total / 2) allocator->emptyCache();
  });
}

// From the allocator's own books, so the device is not asked.
Failure patois_reserved_bytes(int index, int64_t* bytes) {
  return WITH_CUDA({
    auto stats = c10::cuda::CUDACachingAllocator::getDeviceStats(static_cast<c10::DeviceIndex>(index));
    *bytes = stats.reserved_bytes[static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE)].current;
  });
}

// In the thread-local mode, NCCL's threads and the one that writes checkpoints may go on calling CUDA.
Failure patois_graph_begin(uint64_t pool, CUDAGraph** result) {
  return WITH_CUDA({
    auto graph = std::make_unique<CUDAGraph>();
    graph->capture_begin({0, pool}, cudaStreamCaptureModeThreadLocal);
    *result = graph.release();
  });
}

Failure patois_graph_end(CUDAGraph* graph) {
  return WITH_CUDA(graph->capture_end());
}

Failure patois_graph_replay(CUDAGraph* graph) {
  return WITH_CUDA(graph->replay());
}

void patois_graph_free(CUDAGraph* graph) {
  delete graph;
}
}
