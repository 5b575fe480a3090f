//! Well-known third parties' headers and libraries. A header that is not here may be the project's own.

use gpuwhy_model::Place;
use gpuwhy_model::facts::{Contender, Origin};

use crate::engine::prelude::*;

/// The project, its Debian package if one name serves, its headers, and its libraries as `-l` names them.
/// A final `*` stands for any ending. The first row that fits wins.
const PACKAGES: &[(&str, &str, &str, &str)] = &[
    ("cuDNN", "", "cudnn*", "cudnn*"),
    ("NCCL", "", "nccl.h", "nccl*"),
    ("TensorRT", "", "NvInfer* NvOnnx*", "nvinfer* nvonnxparser"),
    (
        "the CUDA toolkit",
        "",
        "cuda.h cuda_runtime* cuda_fp* cuda_bf16.h cuda_profiler_api.h cudaProfiler.h cuda/* cublas* cusparse* \
         cusolver* cufft* curand* cufile.h cupti* nvrtc.h nvml.h nvToolsExt* nvtx3/* nvjpeg.h npp.h nv/target crt/* \
         thrust/* cub/* cooperative_groups* device_launch_parameters.h driver_types.h vector_types.h",
        "cuda cudart* cudadevrt cublas* cusparse* cusolver* cufft* curand* cufile culibos cupti nvrtc* nvidia-ml \
         nvToolsExt nvJitLink npp*",
    ),
    ("the CUDA samples", "", "helper_cuda.h helper_functions.h helper_math.h", ""),
    (
        "ROCm",
        "",
        "hip/* hsa/* hipblas* hipsparse* hipsolver* hipfft* hiprand* hipcub/* rocblas* rocprim/* rocrand* rocsolver* \
         rocsparse* rocm_smi/* rocm-core/* roctracer* rccl* miopen/*",
        "amdhip64 hsa-runtime64 hsakmt hipblas* hiprtc rocblas rocm_smi64 rccl MIOpen",
    ),
    ("oneAPI", "", "sycl/* CL/sycl.hpp mkl.h mkl_* oneapi/*", "sycl mkl_* iomp5"),
    ("Level Zero", "libze-dev", "level_zero/* ze_api.h", "ze_loader"),
    ("OpenCL", "ocl-icd-opencl-dev", "CL/*", "OpenCL"),
    ("Vulkan", "libvulkan-dev", "vulkan/*", "vulkan"),
    ("OpenGL", "libgl-dev", "GL/gl.h GL/glx.h", "GL"),
    ("GLU", "libglu1-mesa-dev", "GL/glu.h", "GLU"),
    ("GLEW", "libglew-dev", "GL/glew.h", "GLEW"),
    ("GLUT", "libglut-dev", "GL/glut.h GL/freeglut.h", "glut"),
    ("GLFW", "libglfw3-dev", "GLFW/*", "glfw"),
    ("GLM", "libglm-dev", "glm/*", ""),
    ("EGL", "libegl-dev", "EGL/*", "EGL"),
    ("X11", "xorg-dev", "X11/*", "X11"),
    ("libdrm", "libdrm-dev", "drm.h xf86drm.h libdrm/*", "drm drm_amdgpu"),
    ("MPI", "libopenmpi-dev", "mpi.h mpif.h mpi.mod mpi_f08.mod", "mpi mpi_* mpich"),
    ("librdmacm", "librdmacm-dev", "rdma/rdma_*", "rdmacm"),
    ("libibumad", "libibumad-dev", "infiniband/umad.h", "ibumad"),
    ("libibverbs", "libibverbs-dev", "infiniband/verbs.h infiniband/mlx5dv.h infiniband/efadv.h", "ibverbs mlx5"),
    ("libfabric", "libfabric-dev", "rdma/fabric.h rdma/fi_*", "fabric"),
    ("UCX", "libucx-dev", "ucp/api/* uct/api/*", "ucp uct ucs"),
    ("GDRCopy", "", "gdrapi.h", "gdrapi"),
    ("NVSHMEM", "", "nvshmem*", "nvshmem*"),
    ("PMIx", "libpmix-dev", "pmix.h", "pmix"),
    ("Slurm", "", "slurm/* pmi.h pmi2.h", "slurm pmi pmi2"),
    ("hwloc", "libhwloc-dev", "hwloc.h", "hwloc"),
    ("libnuma", "libnuma-dev", "numa.h numaif.h", "numa"),
    ("libaio", "libaio-dev", "libaio.h", "aio"),
    ("liburing", "liburing-dev", "liburing.h", "uring"),
    ("pciutils", "libpci-dev", "pci/pci.h", "pci"),
    ("OpenMP", "libomp-dev", "omp.h", "omp"),
    ("TBB", "libtbb-dev", "tbb/*", "tbb"),
    ("BLAS and LAPACK", "libopenblas-dev", "cblas.h", "blas cblas openblas lapack"),
    ("LAPACKE", "liblapacke-dev", "lapacke.h", "lapacke"),
    ("FFTW", "libfftw3-dev", "fftw3*", "fftw3*"),
    ("GSL", "libgsl-dev", "gsl/gsl_*", "gsl gslcblas"),
    ("GMP", "libgmp-dev", "gmp.h gmpxx.h", "gmp"),
    ("MPFR", "libmpfr-dev", "mpfr.h", "mpfr"),
    ("HDF5", "libhdf5-dev", "hdf5.h hdf5_hl.h H5Cpp.h H5public.h hdf5.mod", "hdf5*"),
    ("netCDF", "libnetcdf-dev", "netcdf.h", "netcdf"),
    ("netCDF-Fortran", "libnetcdff-dev", "netcdf.inc netcdf.mod", "netcdff"),
    ("METIS", "libmetis-dev", "metis.h", "metis"),
    ("PETSc", "petsc-dev", "petsc.h petscksp.h petscsys.h", "petsc"),
    ("SuiteSparse", "libsuitesparse-dev", "cholmod.h umfpack.h", "cholmod umfpack"),
    ("Eigen", "libeigen3-dev", "Eigen/* eigen3/*", ""),
    ("Boost", "libboost-all-dev", "boost/*", "boost_*"),
    ("OpenCV", "libopencv-dev", "opencv2/*", "opencv_*"),
    ("Protocol Buffers", "libprotobuf-dev", "google/protobuf/*", "protobuf"),
    ("glog", "libgoogle-glog-dev", "glog/*", "glog"),
    ("gflags", "libgflags-dev", "gflags/*", "gflags"),
    ("sparsehash", "libsparsehash-dev", "google/dense_hash_map", ""),
    ("Python", "python3-dev", "Python.h pyconfig.h", "python3*"),
    ("NumPy", "", "numpy/*", ""),
    ("pybind11", "pybind11-dev", "pybind11/*", ""),
    ("PyTorch", "", "torch/extension.h torch/torch.h torch/script.h", "torch torch_* c10*"),
    ("zlib", "zlib1g-dev", "zlib.h", "z"),
    ("bzip2", "libbz2-dev", "bzlib.h", "bz2"),
    ("Zstandard", "libzstd-dev", "zstd.h", "zstd"),
    ("OpenSSL", "libssl-dev", "openssl/*", "ssl crypto"),
    ("curl", "libcurl4-openssl-dev", "curl/*", "curl"),
    ("libffi", "libffi-dev", "ffi.h", "ffi"),
    ("libelf", "libelf-dev", "libelf.h gelf.h", "elf"),
    ("libevent", "libevent-dev", "event2/*", "event"),
    ("libxml2", "libxml2-dev", "libxml/*", "xml2"),
    ("libxcrypt", "libcrypt-dev", "crypt.h", "crypt"),
    ("libtirpc", "libtirpc-dev", "rpc/rpc.h rpc/types.h rpc/xdr.h", "tirpc"),
    ("ncurses", "libncurses-dev", "curses.h ncurses.h", "ncurses tinfo"),
    ("libjpeg", "libjpeg-dev", "jpeglib.h", "jpeg"),
    ("libpng", "libpng-dev", "png.h", "png"),
    ("FFmpeg", "", "libavcodec/* libavformat/* libavutil/*", "avcodec avformat avutil"),
    (
        "the C++ standard library",
        "",
        "cmath cstdlib cstddef cstdint cstdio iostream string vector memory algorithm type_traits bits/c++config.h",
        "stdc++",
    ),
    ("the C library", "libc6-dev", "stdio.h string.h sys/types.h", ""),
];

#[derive(Clone, Copy)]
pub struct Package {
    pub project: &'static str,
    debian: &'static str,
    headers: &'static str,
    libraries: &'static str,
}

fn all() -> impl Iterator<Item = Package> {
    PACKAGES.iter().map(|&(project, debian, headers, libraries)| Package { project, debian, headers, libraries })
}

impl Package {
    /// By the name that pkg-config, CMake or configure has for it.
    pub fn named(name: &str) -> Option<Package> {
        let name = name.to_lowercase();
        let is_it =
            |it: &Package| stem(it.project) == stem(&name) || lists(it.libraries, name.trim_start_matches("lib"));
        all().find(|it| it.project.eq_ignore_ascii_case(&name)).or_else(|| all().find(is_it))
    }

    /// One that every installation has.
    pub fn header(self) -> Option<&'static str> {
        self.headers.split_whitespace().next().filter(|header| !header.ends_with('*'))
    }

    pub fn of_header(header: &str) -> Option<Package> {
        all().find(|package| lists(package.headers, header))
    }

    /// Whether a header or library is known by its very name, and not just by its start.
    pub fn is_listed(name: &str) -> bool {
        let mut names = PACKAGES.iter().flat_map(|row| row.2.split_whitespace().chain(row.3.split_whitespace()));
        names.any(|known| known.trim_end_matches('*') == name.trim_end_matches(".h") || known == name)
    }

    pub fn of_library(library: &str) -> Option<Package> {
        all().find(|package| lists(package.libraries, library))
    }
}

/// Builds ask for many packages that they can do without, so one that the error does not speak of is left out.
pub fn needed_package<'a>(case: &Case<'a>) -> Option<&'a Symptom> {
    let package = |symptom: &'a Symptom| symptom.field(field::PACKAGE).unwrap_or_default();
    let error = case.ending.error.map(|error| error.text()).unwrap_or_default();
    let is_felt = |symptom: &&'a Symptom| {
        let mut parts =
            case.ending.symptoms.iter().filter_map(|it| it.field(field::HEADER).or(it.field(field::SYMBOL)));
        let is_of_pkg_config = symptom.field(field::BY) == Some("pkg-config") && error.contains("pkg-config");
        symptom.place == Place::Ending || is_of_pkg_config || parts.any(|part| belongs_to(part, package(symptom)))
    };
    let all = || case.symptoms(kind::DEPENDENCY_NOT_FOUND);
    let last = || all().filter(|it| it.place < Place::Survived).max_by_key(|it| it.quoted().number);
    all().find(is_felt).or_else(|| last().filter(|_| case.has(kind::REQUIRED_PACKAGE_ABSENT)))
}

/// `fftw` of `libfftw3f-3.3`, and of `fftw_plan`.
fn stem(name: &str) -> String {
    let name = name.to_lowercase();
    let mut words = name.trim_start_matches("lib").split(|c: char| !c.is_ascii_alphabetic());
    words.find(|word| !word.is_empty()).unwrap_or_default().into()
}

/// Whether a header or symbol is plainly that package's.
pub fn belongs_to(part: &str, package: &str) -> bool {
    let known = Package::of_header(part).zip(Package::named(package));
    known.is_some_and(|(one, other)| one.project == other.project) || stem(part) == stem(package)
}

/// Whether a copy of a header or `-l` library is the product itself, and not one that another product bundles: it lies
/// in a prefix's own `include` or `lib`, or in a directory that is named after it.
pub fn is_same_product(name: &str, copy: &Contender) -> bool {
    let (directory, library) = (&copy.directory.path, name.strip_prefix("-l"));
    let project = library.map_or_else(|| Package::of_header(name), Package::of_library).map(|it| stem(it.project));
    let names = [Some(stem(library.unwrap_or(name))), project];
    let is_named = |part: &std::ffi::OsStr| {
        let part = part.to_string_lossy().to_lowercase();
        names.iter().flatten().any(|name| stem(&part) == *name || (name.len() > 2 && part.contains(name)))
    };
    let is_usual =
        ["include", "lib", "lib64", "stubs"].contains(&&*directory.name()) || directory.name().ends_with("-linux-gnu");
    copy.directory.origin != Origin::NotSearched || is_usual || directory.path().iter().rev().take(3).any(is_named)
}

/// A final `*` in a pattern stands for any ending.
pub fn lists(patterns: &str, name: &str) -> bool {
    patterns
        .split_whitespace()
        .any(|pattern| pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start)))
}

/// Adds the remedies that install a package's development files.
pub fn install(description: Description, package: Option<Package>) -> Description {
    let project = package.map_or("its project", |package| package.project);
    let description = description
        .remedy(Remedy::new(format!("load a module or install a package with the development files of {project}")));
    match package.filter(|package| !package.debian.is_empty()) {
        Some(package) => description.remedy(
            Remedy::new("on Debian or Ubuntu").command(format!("apt-get install {}", package.debian)).needs_root(),
        ),
        None => description,
    }
}

/// A shell line that puts `directory`, which the shell expands, first on a search path.
pub fn add_to(variable: &str, directory: &str) -> String {
    format!("export {variable}=\"{directory}${{{variable}:+:${variable}}}\"")
}
