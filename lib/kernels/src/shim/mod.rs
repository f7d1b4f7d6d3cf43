//! Safe wrappers of what tch lacks, over the C++ in `shim/`.

mod adamw;
mod device;
pub(crate) mod ffi;
mod flash;
mod graphs;
mod memory;
mod moment;
mod norm;
mod process;
pub(crate) mod stream;
mod transfer;

pub use adamw::{AdamW, fused_adamw};
pub use device::{Gpu, cpu_has_bf16, cuda_has_bf16, retain_freed_memory, set_cuda_device};
pub use flash::{FlashSaved, Varlen, flash_attention, flash_attention_backward};
pub use graphs::{Graphs, Mark};
pub use memory::{memory_in_use, memory_limit};
pub use moment::Moment;
pub use norm::layer_norm_backward;
pub use process::{follow_parent, processor_time};
pub use stream::SideStream;
pub use transfer::{Download, upload};
