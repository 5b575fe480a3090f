//! Undeclared names that the tables do not know, but that look like a library's own.

use crate::engine::prelude::*;
use crate::support::headers::Unknown;

const PREFIXES: &str = "cuda CUDA_ CU_ CUgraph cublas CUBLAS_ cudnn CUDNN_ cusparse CUSPARSE_ cusolver nvml NVML_ \
                        nvrtc nccl NCCL_ __nv_ __cvta_ __shfl __half __hfma hip HIP_ hsa_ HSA_ rocblas_ ze_ ZE_ CL_ \
                        cl_ VK_ Vk ibv_ IBV_ mlx5dv_ MLX5DV_ rdma_ RDMA_ FI_ ucp_ UCP_ MPI_ PMIX_ hwloc_ HWLOC_ H5 \
                        v4l2_ V4L2_ io_uring_ IORING_ perf_event PERF_ BPF_ __NR_ DRM_";

/// In a log, the sign that some header is of another release than the source expects. A live run reads the headers.
pub fn other_release<'a>(case: &Case<'a>, unknowns: &[Unknown<'a>]) -> Option<Match<'a>> {
    let is_a_librarys = |name: &str| PREFIXES.split_whitespace().any(|prefix| name.starts_with(prefix));
    let unknown = unknowns.iter().find(|unknown| is_a_librarys(&unknown.name) && !is_misspelt(unknown));
    let named = unknown.map(|unknown| Match::new(unknown.symptom, Sometimes));
    case.best_match(&[(kind::HEADER_VERSION_REFUSED, Usual)]).or(named).filter(|_| !case.is_live())
}

/// The compiler suggests a name of nearly the same length.
fn is_misspelt(unknown: &Unknown) -> bool {
    let suggested =
        unknown.symptom.line.text.split_once("did you mean '").and_then(|(_, rest)| rest.split('\'').next());
    suggested.zip(unknown.symptom.field(field::NAME)).is_some_and(|(right, name)| right.len().abs_diff(name.len()) <= 1)
}
