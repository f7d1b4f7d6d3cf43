// Just enough of CUDA to test the kernels' arithmetic on a CPU. A block's threads are fibres, and each runs until it
// meets a barrier or a shuffle, so a missing barrier gives a wrong result.

#include <ucontext.h>

#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <utility>

#define __device__
#define __global__
#define __shared__ static
#define __launch_bounds__(threads)
#define __expf expf
#define __float_as_uint std::bit_cast<unsigned, float>
#define __uint_as_float std::bit_cast<float, unsigned>

static struct {
  unsigned x;
} threadIdx, blockIdx, blockDim, gridDim;

namespace emulation {

static ucontext_t scheduler, fibres[1024];
static char stacks[1024][32 * 1024];
static bool ended[1024], progressed;
static std::function<void()> body;

struct Barrier {
  unsigned arrived, round;

  void wait(unsigned threads) {
    const unsigned mine = round;
    progressed = true;
    if (++arrived == threads) arrived = 0, ++round;
    while (round == mine) swapcontext(&fibres[threadIdx.x], &scheduler);
  }
};
static Barrier block, warps[32];

static void run_block() {
  for (unsigned thread = 0; thread < blockDim.x; ++thread) {
    getcontext(&fibres[thread]);
    fibres[thread].uc_stack = {stacks[thread], 0, sizeof stacks[thread]};
    fibres[thread].uc_link = &scheduler;
    makecontext(&fibres[thread], [] { body(), ended[threadIdx.x] = progressed = true; }, 0);
    ended[thread] = false;
  }
  for (unsigned live = blockDim.x; live > 0;) {
    // A warp runs as far ahead of the next as it can.
    bool any = false;
    for (unsigned first = 0; first < blockDim.x; first += 32) {
      do {
        progressed = false;
        for (threadIdx.x = first; threadIdx.x < first + 32; ++threadIdx.x) {
          if (!ended[threadIdx.x]) swapcontext(&scheduler, &fibres[threadIdx.x]), live -= ended[threadIdx.x];
        }
        any |= progressed;
      } while (progressed);
    }
    // Some threads wait for others that never come.
    if (!any) abort();
  }
}

// Takes its arguments as cuLaunchKernel does.
template <typename... Parameters>
void launch(void (*kernel)(Parameters...), unsigned blocks, unsigned threads, void** arguments, size_t count) {
  static_assert(((sizeof(Parameters) == 8) && ...));
  if (count != sizeof...(Parameters) || threads % 32 || threads > 1024) abort();
  body = [&] {
    [&]<size_t... at>(std::index_sequence<at...>) {
      kernel(*static_cast<Parameters*>(arguments[at])...);
    }(std::index_sequence_for<Parameters...>());
  };
  gridDim.x = blocks, blockDim.x = threads;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) run_block();
}

}  // namespace emulation

#define EMULATE(kernel)                                                                                   \
  extern "C" void emulate_##kernel(unsigned blocks, unsigned threads, void** arguments, size_t count) { \
    emulation::launch(kernel, blocks, threads, arguments, count);                                         \
  }

inline void __syncthreads() {
  emulation::block.wait(blockDim.x);
}

template <typename T>
T __shfl_sync(unsigned, T value, unsigned lane) {
  static T offered[1024];
  auto& warp = emulation::warps[threadIdx.x / 32];
  offered[threadIdx.x] = value;
  warp.wait(32);
  value = offered[threadIdx.x / 32 * 32 + lane];
  warp.wait(32);
  return value;
}

template <typename T>
T __shfl_xor_sync(unsigned lanes, T value, unsigned bits) {
  return __shfl_sync(lanes, value, threadIdx.x % 32 ^ bits);
}

inline void atomicAdd(float* sum, float value) {
  *sum += value;
}

inline float rsqrtf(float x) {
  return 1 / sqrtf(x);
}
