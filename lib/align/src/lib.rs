//! Finds what translates what in parallel text.

pub mod words;
