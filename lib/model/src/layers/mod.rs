//! One layer a file. `forward` returns what it saved; `backward` adds to the parameters' gradients.

pub mod attention;
pub mod block;
pub mod embedding;
mod feed_forward;
mod linear;
mod norm;
pub mod output;
