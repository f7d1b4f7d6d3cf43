// libtorch's rendezvous store and its Gloo process group.

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include <mutex>

#include "shim.h"

using c10d::ProcessGroupGloo;
using std::chrono::milliseconds;
using Store = c10::intrusive_ptr<c10d::Store>;
using Gloo = c10::intrusive_ptr<ProcessGroupGloo>;

extern "C" {

// Serves on `listener`, which it takes over, or is a client when that is negative.
Failure patois_store_open(const char* host, uint16_t port, int listener, int64_t timeout_ms, Store** store) {
  return guarded([&] {
    c10d::TCPStoreOptions options;
    options.port = port;
    options.isServer = listener >= 0;
    options.waitWorkers = false;
    options.timeout = milliseconds(timeout_ms);
    if (options.isServer) options.masterListenFd = listener;
    *store = new Store(c10::make_intrusive<c10d::TCPStore>(host, options));
  });
}

Failure patois_store_set(const Store* store, const char* key, const uint8_t* value, size_t length) {
  return guarded([&] { (*store)->set(key, std::vector<uint8_t>(value, value + length)); });
}

// Waits for the key.
Failure patois_store_get(const Store* store, const char* key, uint8_t* value, size_t length) {
  return guarded([&] {
    std::vector<uint8_t> found = (*store)->get(key);
    TORCH_CHECK(found.size() == length, key, " has ", found.size(), " bytes, not ", length);
    std::copy(found.begin(), found.end(), value);
  });
}

void patois_store_free(Store* store) {
  delete store;
}

Failure patois_gloo_join(const Store* store, const char* prefix, const char* host, int rank, int world, Gloo** gloo) {
  return guarded([&] {
    auto options = ProcessGroupGloo::Options::create((*store)->getTimeout());
    options->devices.push_back(ProcessGroupGloo::createDeviceForHostname(host));
    options->threads = 1;
    Store keys = c10::make_intrusive<c10d::PrefixStore>(prefix, *store);
    *gloo = new Gloo(c10::make_intrusive<ProcessGroupGloo>(keys, rank, world, options));
  });
}

Failure patois_gloo_all_reduce(const Gloo* gloo, const at::Tensor* tensor, int64_t timeout_ms) {
  return guarded([&] {
    std::vector<at::Tensor> tensors{*tensor};
    c10d::AllreduceOptions options;
    options.timeout = milliseconds(timeout_ms);
    // Queueing inserts into a map of libtorch's flight recorder, which every group shares and no lock guards.
    static std::mutex queueing;
    std::unique_lock lock(queueing);
    auto work = (*gloo)->allreduce(tensors, options);
    lock.unlock();
    work->wait();
  });
}

void patois_gloo_free(Gloo* gloo) {
  delete gloo;
}
}
