//! On a GPU in bf16, attention runs on the packed rows without padding them.

use tch::{Device, Tensor};

use super::{Layout, Ops, Qkv, Saved};
use crate::shim::{FlashSaved, Varlen, flash_attention, flash_attention_backward};

pub struct Flash;

fn varlen(layout: &Layout, device: Device) -> Varlen<'_> {
    Varlen {
        query_offsets: layout.queries.offsets(device),
        key_offsets: layout.keys.offsets(device),
        longest_query: layout.queries.longest() as i64,
        longest_key: layout.keys.longest() as i64,
        causal: layout.causal,
    }
}

fn by_head(x: &Tensor, layout: &Layout) -> Tensor {
    x.unflatten(1, [layout.heads, -1])
}

impl Ops for Flash {
    fn attention(&self, input: &Qkv, layout: &Layout) -> (Tensor, Saved) {
        let [q, k, v] = [&input.q, &input.k, &input.v].map(|x| by_head(x, layout));
        let (out, saved) =
            flash_attention(&q, &k, &v, &varlen(layout, q.device())).unwrap_or_else(|error| panic!("{error:#}"));
        (out.flatten(1, 2), Saved::new((out, saved)))
    }

    fn attention_backward(&self, grad: &Tensor, input: &Qkv, layout: &Layout, saved: Saved, grads: &mut Qkv) {
        let (out, saved) = saved.take::<(Tensor, FlashSaved)>();
        let [grad, q, k, v] = [grad, &input.q, &input.k, &input.v].map(|x| by_head(x, layout));
        let found = flash_attention_backward(&grad, &q, &k, &v, &out, &saved, &varlen(layout, q.device()))
            .unwrap_or_else(|error| panic!("{error:#}"));
        for (into, found) in [&mut grads.q, &mut grads.k, &mut grads.v].into_iter().zip(found) {
            into.copy_(&found.flatten(1, 2));
        }
    }
}
