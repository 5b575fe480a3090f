//! What can be told of a variable by its name, for comparing two environments.

/// Whether its value is directories or files with colons between them.
pub fn is_path_list(name: &str) -> bool {
    name.ends_with("PATH") || name.ends_with("_DIRS") || ["LD_PRELOAD", "LD_AUDIT", "LOADEDMODULES"].contains(&name)
}

/// Whether it says who, where or when, and so differs between any two logins or jobs.
pub fn is_per_session(name: &str) -> bool {
    const NAMES: &str = "_ PWD OLDPWD SHLVL HOME USER LOGNAME MAIL HOST HOSTNAME TERM TMUX TMUX_PANE STY WINDOW WINDOWID \
                         COLUMNS LINES PS1 PS2 LS_COLORS XAUTHORITY KRB5CCNAME XDG_RUNTIME_DIR INVOCATION_ID JOURNAL_STREAM \
                         SYSTEMD_EXEC_PID DBUS_SESSION_BUS_ADDRESS _LMFILES_";
    const STARTS: &str =
        "SSH_ SUDO_ XDG_SESSION_ SLURM_ SLURMD_ PBS_ LSB_ PMI_ PMIX_ BASH_FUNC_ _ModuleTable __LMOD_ __MODULES_";
    NAMES.split(' ').any(|known| known == name) || STARTS.split(' ').any(|start| name.starts_with(start))
}

/// How often a difference in it breaks a job; lower is more suspect.
pub fn suspicion(name: &str) -> u8 {
    const RUNTIMES: &str = "CUDA NVIDIA NCCL RCCL HIP HSA ROC ZE_ SYCL ONEAPI OCL_ OPENCL POCL VK_ UCX_ OMPI_ I_MPI FI_ \
                            GLOO TORCH PYTORCH TRITON XLA JAX TF_ OMP_ KMP_ MKL_ GLIBC_";
    match name {
        _ if name.starts_with("LD_") => 0,
        _ if RUNTIMES.split(' ').any(|start| name.starts_with(start)) => 1,
        _ if is_path_list(name) || name.starts_with("PYTHON") || name.ends_with("FLAGS") => 2,
        _ if name.contains("TMP") || name.contains("CACHE") || ["CC", "CXX", "FC"].contains(&name) => 3,
        _ => 4,
    }
}

/// A module's name without its version: `FFTW` of `FFTW/3.3.10`, and of Spack's `FFTW-3.3.10-gcc-12.2.0-abcdefg`.
pub fn module_product(name: &str) -> &str {
    let version = name.match_indices('-').find(|(at, _)| name[at + 1..].starts_with(|c: char| c.is_ascii_digit()));
    &name[..name.rfind('/').or(version.map(|(at, _)| at)).unwrap_or(name.len())]
}
