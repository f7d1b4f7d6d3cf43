// The tensor and device operations that tch lacks. A tensor that is handed out is freed by tch.

#include <ATen/core/Tensor.h>
#include <ATen/ops/_flash_attention_backward.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/native_layer_norm_backward.h>
#include <c10/core/Event.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <memory>

#include "shim.h"

using at::Tensor;

struct AdamW {
  double beta1, beta2, epsilon, weight_decay;
};

struct Varlen {
  const Tensor* query_offsets;
  const Tensor* key_offsets;
  const Tensor* key_lengths;
  int64_t longest_query, longest_key;
  bool causal;
};

static c10::Device gpu(int index) {
  return {c10::kCUDA, static_cast<c10::DeviceIndex>(index)};
}

static c10::Stream current_stream(c10::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

// The pinned allocator does not reuse a block until the copies queued on it are done.
static Tensor pinned_copy(const Tensor& source) {
  Tensor pinned = at::empty(source.sizes(), at::TensorOptions(source.scalar_type()).pinned_memory(true));
  return pinned.copy_(source, /*non_blocking=*/true);
}

extern "C" {

Failure patois_set_cuda_device(int index) {
  return guarded([&] { c10::impl::VirtualGuardImpl(c10::kCUDA).setDevice(gpu(index)); });
}

Failure patois_cuda_stream(int index, void** stream) {
  return guarded([&] { *stream = current_stream(gpu(index)).native_handle(); });
}

Failure patois_stream_new(int index, bool urgent, c10::Stream** stream) {
  return guarded([&] {
    *stream = new c10::Stream(c10::impl::VirtualGuardImpl(c10::kCUDA).getStreamFromGlobalPool(gpu(index), urgent));
  });
}

// Exchanges it with this thread's current stream.
Failure patois_stream_swap(c10::Stream* stream) {
  return guarded([&] { *stream = c10::impl::VirtualGuardImpl(c10::kCUDA).exchangeStream(*stream); });
}

// What is queued on the current stream from now on comes after what `other` holds now. The host does not wait.
Failure patois_stream_follow(const c10::Stream* other) {
  return guarded([&] {
    c10::Event reached(c10::kCUDA);
    reached.record(*other);
    reached.block(current_stream(other->device()));
  });
}

void patois_stream_free(c10::Stream* stream) {
  delete stream;
}

Failure patois_fused_adamw(const Tensor* weights, const Tensor* gradients, const Tensor* first, const Tensor* second,
                           const AdamW* settings, const Tensor* rate, const Tensor* step, const Tensor* grad_scale,
                           const Tensor* skip) {
  return guarded([&] {
    at::_fused_adamw_(*weights, *gradients, *first, *second, {}, *step, *rate, settings->beta1, settings->beta2,
                      settings->weight_decay, settings->epsilon, /*amsgrad=*/false, /*maximize=*/false, *grad_scale,
                      *skip);
  });
}

Failure patois_layer_norm_backward(const Tensor* grad, const Tensor* input, const Tensor* mean,
                                   const Tensor* inverse_deviation, const Tensor* gain, const Tensor* bias,
                                   Tensor** results) {
  return guarded([&] {
    auto [of_input, of_gain, of_bias] = at::native_layer_norm_backward(
        *grad, *input, gain->sizes(), *mean, *inverse_deviation, *gain, *bias, {true, true, true});
    for (const Tensor& result : {of_input, of_gain, of_bias}) *results++ = new Tensor(result);
  });
}

// Gives the output, then the three tensors that the backward pass wants.
Failure patois_flash_forward(const Tensor* q, const Tensor* k, const Tensor* v, const Varlen* layout,
                             Tensor** results) {
  return guarded([&] {
    auto key_lengths = layout->key_lengths ? std::make_optional(*layout->key_lengths) : std::nullopt;
    auto [out, log_sum_exp, random_state, unused, debug_mask] = at::_flash_attention_forward(
        *q, *k, *v, *layout->query_offsets, *layout->key_offsets, layout->longest_query, layout->longest_key,
        /*dropout_p=*/0.0, layout->causal, /*return_debug_mask=*/false, /*scale=*/std::nullopt,
        /*window_size_left=*/std::nullopt, /*window_size_right=*/std::nullopt, key_lengths);
    for (const Tensor& result : {out, log_sum_exp, random_state, unused}) *results++ = new Tensor(result);
  });
}

Failure patois_flash_backward(const Tensor* grad, const Tensor* q, const Tensor* k, const Tensor* v, const Tensor* out,
                              const Tensor* const* saved, const Varlen* layout, Tensor** results) {
  return guarded([&] {
    auto [dq, dk, dv] = at::_flash_attention_backward(
        *grad, *q, *k, *v, *out, *saved[0], *layout->query_offsets, *layout->key_offsets, layout->longest_query,
        layout->longest_key, /*dropout_p=*/0.0, layout->causal, *saved[1], *saved[2]);
    for (const Tensor& result : {dq, dk, dv}) *results++ = new Tensor(result);
  });
}

Failure patois_upload(const Tensor* host, int index, Tensor** result) {
  return guarded([&] {
    *result = new Tensor(pinned_copy(*host).to(gpu(index), host->scalar_type(), /*non_blocking=*/true));
  });
}

Failure patois_download(const Tensor* source, Tensor** result, c10::Event** copied) {
  return guarded([&] {
    Tensor host = pinned_copy(*source);
    auto event = std::make_unique<c10::Event>(source->device().type());
    event->record(current_stream(source->device()));
    *result = new Tensor(host);
    *copied = event.release();
  });
}

// Only an event with the backend's own flags keeps its time.
Failure patois_event_timed(int index, c10::Event** result) {
  return guarded([&] {
    auto event = std::make_unique<c10::Event>(c10::kCUDA, c10::EventFlag::BACKEND_DEFAULT);
    event->record(current_stream(gpu(index)));
    *result = event.release();
  });
}

Failure patois_event_milliseconds(const c10::Event* start, const c10::Event* end, double* milliseconds) {
  return guarded([&] {
    end->synchronize();
    *milliseconds = start->elapsedTime(*end);
  });
}

Failure patois_event_query(const c10::Event* event, bool* done) {
  return guarded([&] { *done = event->query(); });
}

Failure patois_event_wait(const c10::Event* event) {
  return guarded([&] { event->synchronize(); });
}

void patois_event_free(c10::Event* event) {
  delete event;
}
}
