//! oneDNN's limit on the instruction set, which holds for our own products too.

/// `name` is one of oneDNN's, up to `AVX512_CORE_BF16`.
pub fn is_capped_below(name: &str) -> bool {
    let rising = ["SSE41", "AVX", "AVX2", "AVX2_VNNI", "AVX2_VNNI_2", "AVX512_CORE", "AVX512_CORE_VNNI"];
    let limit = std::env::var("ONEDNN_MAX_CPU_ISA").or_else(|_| std::env::var("DNNL_MAX_CPU_ISA"));
    let mut lower = rising.into_iter().take_while(|&lower| lower != name);
    limit.is_ok_and(|limit| lower.any(|lower| lower.eq_ignore_ascii_case(&limit)))
}
