//! The call of a communication library that a stack is in.

use gpuwhy_model::Frame;

use crate::engine::frames::{Owner, object_name, owner};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    /// As people write it, such as `MPI_Allreduce` or `all_reduce`.
    pub name: String,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// It waits for the other ranks to start.
    Joining,
    Collective,
    Receiving,
    Sending,
    /// It waits for transfers that were begun earlier, and the stack does not say which.
    Completing,
    /// It returns at once, and the program asks again.
    Polling,
    /// NCCL's collectives return at once, and the rank waits for them when it next needs a result from the GPU.
    Gpu,
}

/// By a call's name in lower case, without its library's prefix and underscores.
const PURPOSES: [(Purpose, &str); 6] = [
    (
        Purpose::Joining,
        "init initthread initprocessgroup initdevicemesh initrpc nextrendezvous rendezvous comminitrank",
    ),
    (Purpose::Receiving, "recv mrecv probe mprobe recvobjectlist"),
    (Purpose::Sending, "send ssend rsend sendobjectlist"),
    (Purpose::Polling, "test testall testany testsome iprobe improbe"),
    (
        Purpose::Completing,
        "wait waitall waitany waitsome sendrecv sendrecvreplace batchisendirecv winlock winunlock winflush winwait \
         wincomplete groupend",
    ),
    (
        Purpose::Collective,
        "barrier monitoredbarrier bcast broadcast broadcastobjectlist reduce allreduce gather gatherv gatherobject \
         allgather allgatherv allgatherobject allgatherintotensor scatter scatterv scatterobjectlist reducescatter \
         reducescatterblock reducescattertensor alltoall alltoallv alltoallw alltoallsingle scan exscan \
         neighborallgather neighborallgatherv neighboralltoall neighboralltoallv neighboralltoallw finalize \
         destroyprocessgroup newgroup commsplit commsplittype commdup commcreate commcreategroup commdestroy split dup \
         cartcreate cartsub intercommcreate intercommmerge wincreate winallocate winallocateshared winfence winfree \
         fileopen fileclose filesetview filewriteall filewriteatall filereadall filereadatall",
    ),
];
/// The functions in which DistributedDataParallel communicates without going through `torch.distributed`.
const IN_DDP: [&str; 4] = [
    "_verify_param_shape_across_processes",
    "_sync_params_and_buffers",
    "_distributed_broadcast_coalesced",
    "_pre_forward",
];
const MPI_LIBRARIES: [&str; 2] = ["libmpi", "libopen-pal"];
const GPU_LIBRARIES: [&str; 4] = ["libcuda.so", "libamdhip64", "libhsa-runtime", "libze_"];
/// Where an idle server waits for its next request.
const SERVING: [&str; 4] = ["run_forever", "serve_forever", "accept", "accept4"];

/// The same for `all_reduce`, `ALLREDUCE` and `Allreduce`.
pub fn plain_name(name: &str) -> String {
    name.to_lowercase().replace('_', "")
}

fn purpose(name: &str) -> Option<Purpose> {
    let plain = plain_name(name);
    PURPOSES.iter().find(|(_, names)| names.split_whitespace().any(|it| it == plain)).map(|(purpose, _)| *purpose)
}

/// The call, and how many of the innermost frames are inside it. The outermost call counts: a barrier is made of sends.
pub fn of(frames: &[&Frame]) -> Option<(Call, usize)> {
    // An MPI that was built with its sources at hand looks like the user's code, but has no Python frames.
    let inside = frames.iter().position(|frame| frame.object.is_none() && owner(frame) == Owner::User);
    let inside = &frames[..inside.unwrap_or(frames.len())];
    let outermost = |read: &dyn Fn(&Frame) -> Option<Call>| {
        inside.iter().enumerate().rev().find_map(|(index, frame)| Some((read(frame)?, index + 1)))
    };
    let Some((call, depth)) = outermost(&named).or_else(|| outermost(&unnamed)) else {
        // A running thread that was not stopped has only its Python frames, and mpi4py has none.
        let frame = frames.first().filter(|frame| frame.object.is_none())?;
        return Some((in_source(frame, false)?, 0));
    };
    // mpi4py makes its collectives on objects from other calls, and a tail call leaves no frame.
    let is_made_of_others =
        |caller: &Frame| call.name == "MPI" || (call.name.starts_with("MPI_") && caller.object.is_none());
    let caller = frames[depth..].iter().find(|frame| frame.line.is_some()).filter(|caller| is_made_of_others(caller));
    Some((caller.and_then(|caller| in_source(caller, true)).unwrap_or(call), depth))
}

pub fn is_serving(frames: &[&Frame]) -> bool {
    frames.iter().any(|frame| SERVING.contains(&short_name(frame)))
}

/// py-spy gives a method with its class.
fn short_name(frame: &Frame) -> &str {
    frame.function.rsplit('.').next().unwrap_or_default()
}

fn named(frame: &Frame) -> Option<Call> {
    let name = short_name(frame);
    if frame.object.is_some() {
        let nccl =
            || Some(Call { name: name.into(), purpose: purpose(name.trim_start_matches('p').strip_prefix("nccl")?)? });
        return of_mpi(name).or_else(nccl);
    }
    let is_torchs = frame.file.contains("torch/distributed/") || frame.file_name() == "distributed_c10d.py";
    let is_waiting_for_workers = frame.file.contains("/elastic/") && purpose(name) != Some(Purpose::Joining);
    match purpose(name).filter(|_| is_torchs && !is_waiting_for_workers && !name.ends_with("__")) {
        Some(purpose) => Some(Call { name: name.trim_start_matches('_').into(), purpose }),
        None if IN_DDP.contains(&name) && frame.file.contains("torch/") => {
            Some(Call { name: "DistributedDataParallel".into(), purpose: Purpose::Collective })
        }
        None => None,
    }
}

/// From the names of C's, Fortran's and the profiling interface's functions, such as `pmpi_allreduce_f08_`.
fn of_mpi(name: &str) -> Option<Call> {
    let (lower, starts) = (name.to_lowercase(), ["mpi_", "pmpi_", "mpii_", "ompi_mpi_", "ompi_"]);
    let rest = starts.iter().find_map(|start| lower.strip_prefix(start))?.trim_end_matches('_');
    let suffix = ["_f08ts", "_f08", "_f", "_c"].iter().find(|end| rest.ends_with(**end));
    let rest = &rest[..rest.len() - suffix.map_or(0, |end| end.len())];
    let purpose =
        purpose(rest).filter(|_| suffix.is_some() || !lower.starts_with("ompi_") || lower.starts_with("ompi_mpi_"))?;
    Some(Call { name: format!("MPI_{}{}", rest.get(..1)?.to_uppercase(), rest.get(1..)?), purpose })
}

/// A frame that shows communication, and not which call.
fn unnamed(frame: &Frame) -> Option<Call> {
    let library = object_name(frame)?;
    let is_in = |starts: &[&str]| starts.iter().any(|start| library.starts_with(start));
    let (name, purpose) = match &*frame.function {
        function if function.starts_with("c10d::Reducer::") => ("the all_reduce of the gradients", Purpose::Collective),
        function if function.starts_with("c10d::TCPStore::") => ("the store", Purpose::Completing),
        function if function.starts_with("c10d::") || function.starts_with("gloo::") => ("wait", Purpose::Completing),
        _ if is_in(&MPI_LIBRARIES) => ("MPI", Purpose::Completing),
        _ if is_in(&GPU_LIBRARIES) => ("the GPU", Purpose::Gpu),
        _ => return None,
    };
    Some(Call { name: name.into(), purpose })
}

/// The call on a frame's source line: `MPI_Barrier(`, `comm.Barrier(` or `request.wait(`.
fn in_source(frame: &Frame, is_in_mpi: bool) -> Option<Call> {
    let code = frame.code.as_deref()?;
    code.match_indices('(').find_map(|(at, _)| {
        let callee = code[..at].trim_end().rsplit(|c: char| !c.is_alphanumeric() && !"_.".contains(c)).next()?;
        let Some((receiver, name)) = callee.rsplit_once('.') else { return of_mpi(callee) };
        // `socket.recv` and `text.split` have such names too.
        let is_mpis = ["comm", "mpi", "world", "req"].iter().any(|word| receiver.to_lowercase().contains(word));
        let is_spelt_as_mpis = name.starts_with(char::is_uppercase);
        let purpose = purpose(name).filter(|_| is_in_mpi || is_mpis || is_spelt_as_mpis)?;
        Some(Call { name: name.into(), purpose })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name_of(frames: &[Frame]) -> Option<(String, usize)> {
        of(&Vec::from_iter(frames)).map(|(call, depth)| (call.name, depth))
    }

    fn native(function: &str, object: &str) -> Frame {
        Frame { object: Some(object.into()), ..Frame::python(function, object, None) }
    }

    fn at(code: &str) -> Frame {
        Frame { code: Some(code.into()), ..Frame::python("main", "a.py", Some(3)) }
    }

    #[test]
    fn the_outermost_call_counts_in_each_languages_spelling() {
        for outer in ["PMPI_Comm_split", "mpi_comm_split_", "ompi_comm_split_f", "pmpi_comm_split_f08_"] {
            let frames = [native("PMPI_Recv", "libmpi.so"), native(outer, "libmpi.so"), native("main", "a")];
            assert_eq!(name_of(&frames), Some(("MPI_Comm_split".into(), 2)), "{outer}");
        }
    }

    #[test]
    fn a_source_line_names_only_a_communicators_methods() {
        assert_eq!(name_of(&[at("total = self.comm.allreduce(len(x))")]), Some(("allreduce".into(), 0)));
        assert_eq!(name_of(&[at("row.Bcast (x)")]), Some(("Bcast".into(), 0)));
        for code in ["data = sock.recv(9)", "words = text.split()", "wait(3)", "child.wait()"] {
            assert_eq!(name_of(&[at(code)]), None, "{code}");
        }
    }

    #[test]
    fn a_function_that_a_collective_has_called_back_is_not_in_it() {
        let torch = Frame::python("all_gather_object", "/v/site-packages/torch/distributed/distributed_c10d.py", None);
        assert_eq!(name_of(&[torch.clone(), at("")]), Some(("all_gather_object".into(), 1)));
        assert_eq!(name_of(&[at("time.sleep(9)"), torch, at("")]), None);
    }
}
