//! Attention on the packed rows, without padding them.

use tch::{Device, Kind, Tensor};

use crate::ops::{Layout, Lookup, Qkv, Saved};
use crate::shim::{FlashSaved, Varlen, flash_attention, flash_attention_backward};

fn varlen(layout: &Layout, device: Device) -> Varlen<'_> {
    Varlen {
        query_offsets: layout.queries.offsets(device),
        key_offsets: layout.keys.offsets(device),
        key_lengths: None,
        longest_query: layout.queries.longest() as i64,
        longest_key: layout.keys.longest() as i64,
        causal: layout.causal,
    }
}

fn by_head(x: &Tensor, heads: i64) -> Tensor {
    x.unflatten(1, [heads, -1])
}

fn forward(input: [&Tensor; 3], heads: i64, varlen: &Varlen) -> (Tensor, FlashSaved) {
    let [q, k, v] = input.map(|x| by_head(x, heads));
    flash_attention(&q, &k, &v, varlen).unwrap_or_else(|error| panic!("{error:#}"))
}

pub fn attention(input: &Qkv, layout: &Layout) -> (Tensor, Saved) {
    let (out, saved) = forward([&input.q, &input.k, &input.v], layout.heads, &varlen(layout, input.q.device()));
    (out.flatten(1, 2), Saved::new((out, saved)))
}

pub fn attention_backward(grad: &Tensor, input: &Qkv, layout: &Layout, saved: Saved, grads: &mut Qkv) {
    let (out, saved) = saved.take::<(Tensor, FlashSaved)>();
    let [grad, q, k, v] = [grad, &input.q, &input.k, &input.v].map(|x| by_head(x, layout.heads));
    let found = flash_attention_backward(&grad, &q, &k, &v, &out, &saved, &varlen(layout, q.device()))
        .unwrap_or_else(|error| panic!("{error:#}"));
    for (into, found) in [&mut grads.q, &mut grads.k, &mut grads.v].into_iter().zip(found) {
        into.copy_(&found.flatten(1, 2));
    }
}

/// Each row is a sentence of one query. Keys that lie side by side are read in place, and others are gathered first.
pub fn attend_cached(q: &Tensor, keys_values: &Tensor, lookup: &Lookup, heads: i64) -> Tensor {
    let (seen, varlen) = cached(keys_values, lookup);
    let halves = seen.chunk(2, 1);
    forward([q, &halves[0], &halves[1]], heads, &varlen).0.flatten(1, 2)
}

fn cached<'a>(keys_values: &Tensor, lookup: &'a Lookup) -> (Tensor, Varlen<'a>) {
    let Lookup { slots, lengths, consecutive, .. } = lookup;
    let (rows, span, options) = (slots.size()[0], slots.size()[1], (Kind::Int, slots.device()));
    let [query_offsets, key_offsets, key_lengths] = lookup.varlen.get_or_init(|| {
        let counting = Tensor::arange(rows + 1, options);
        let starts = if *consecutive { slots.select(1, 0).constant_pad_nd([0, 1]) } else { &counting * span };
        let lengths = lengths.as_ref().map_or_else(|| Tensor::full([rows], span, options), Tensor::contiguous);
        [counting, starts, lengths].map(|table| table.to_kind(Kind::Int))
    });
    let seen =
        if *consecutive { keys_values.shallow_clone() } else { keys_values.index_select(0, &slots.flatten(0, 1)) };
    let key_lengths = Some(key_lengths);
    (seen, Varlen { query_offsets, key_offsets, key_lengths, longest_query: 1, longest_key: span, causal: false })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tables_for_a_cache_name_the_slots_of_its_lookup() {
        let (cache, numbers) = (Tensor::arange(30, (Kind::Int64, Device::Cpu)), Tensor::from_slice::<i64>);
        let table = || numbers(&[9, 4, 7, 1, 2, 8]).view([2, 3]);
        for (lookup, expected) in [
            (Lookup::runs(&numbers(&[20, 5]), numbers(&[1, 3]), 4), [&[20][..], &[5, 6, 7]]),
            (Lookup::new(table(), Some(numbers(&[3, 2]))), [&[9, 4, 7], &[1, 2]]),
            (Lookup::new(table(), None), [&[9, 4, 7], &[1, 2, 8]]),
        ] {
            let (seen, varlen) = cached(&cache, &lookup);
            assert_eq!(*varlen.query_offsets, Tensor::from_slice(&[0, 1, 2]));
            assert_eq!((varlen.key_offsets.size(), varlen.key_offsets.kind()), (vec![3], Kind::Int));
            for (row, expected) in (0..).zip(expected) {
                let [start, length] = [varlen.key_offsets, varlen.key_lengths.unwrap()].map(|x| x.int64_value(&[row]));
                assert_eq!(seen.narrow(0, start, length), numbers(expected));
            }
        }
    }
}
