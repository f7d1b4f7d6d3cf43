//! Checked views of a CPU tensor's memory. The callers never pass one element as both input and output.

use std::marker::PhantomData;
use std::slice;

use half::bf16;
use tch::{Device, Kind, Tensor};

/// In place of tch's own trait, which takes bf16 for f16.
pub trait Element {
    const KIND: Kind;
}

impl Element for f32 {
    const KIND: Kind = Kind::Float;
}

impl Element for bf16 {
    const KIND: Kind = Kind::BFloat16;
}

impl Element for i64 {
    const KIND: Kind = Kind::Int64;
}

fn start<T: Element>(tensor: &Tensor) -> *mut T {
    assert!(tensor.device() == Device::Cpu && tensor.kind() == T::KIND && tensor.numel() > 0);
    tensor.data_ptr().cast()
}

pub fn flat<T: Element>(tensor: &Tensor) -> &[T] {
    assert!(tensor.is_contiguous());
    // SAFETY: a contiguous CPU tensor of this type holds `numel` elements for as long as it is borrowed.
    unsafe { slice::from_raw_parts(start(tensor), tensor.numel()) }
}

pub fn flat_mut<T: Element>(tensor: &mut Tensor) -> &mut [T] {
    assert!(tensor.is_contiguous());
    // SAFETY: as in `flat`.
    unsafe { slice::from_raw_parts_mut(start(tensor), tensor.numel()) }
}

/// A matrix whose rows are contiguous. Rows are handed out one by one, since other views may lie between them.
#[derive(Clone, Copy)]
pub struct Rows<'a, T> {
    start: *mut T,
    pub count: usize,
    pub width: usize,
    stride: usize,
    tensor: PhantomData<&'a Tensor>,
}

impl<'a, T: Element> Rows<'a, T> {
    pub fn of(tensor: &'a Tensor) -> Self {
        let (size, stride) = (tensor.size(), tensor.stride());
        assert!(size.len() == 2 && (stride[1] == 1 || size[1] == 1));
        let (count, width, stride) = (size[0] as usize, size[1] as usize, stride[0] as usize);
        Self { start: start(tensor), count, width, stride, tensor: PhantomData }
    }

    #[inline(always)]
    fn address(&self, row: usize) -> *mut T {
        assert!(row < self.count);
        self.start.wrapping_add(row * self.stride)
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &'a [T] {
        // SAFETY: the row lies within the borrowed tensor.
        unsafe { slice::from_raw_parts(self.address(row), self.width) }
    }
}

pub struct RowsMut<'a, T>(Rows<'a, T>);

impl<'a, T: Element> RowsMut<'a, T> {
    pub fn of(tensor: &'a mut Tensor) -> Self {
        Self(Rows::of(tensor))
    }

    /// (rows, columns)
    pub fn size(&self) -> (usize, usize) {
        (self.0.count, self.0.width)
    }

    /// The first element, and the elements from one row to the next.
    pub fn raw(&mut self) -> (*mut T, usize) {
        (self.0.start, self.0.stride)
    }

    #[inline(always)]
    pub fn row(&mut self, row: usize) -> &mut [T] {
        // SAFETY: the row lies within the tensor, which is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.0.address(row), self.0.width) }
    }
}
