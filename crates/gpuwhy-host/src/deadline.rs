//! Bounds work that can block for ever, as any read of a dead network mount can.

use std::any::Any;
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

const CRASHED: &str = "looking crashed, which is a bug in gpuwhy";

/// Work with its type erased. Otherwise every kind of question would compile its own thread and channels, 25 kB each.
type Work = Box<dyn FnOnce() -> Output + Send>;
type Output = Box<dyn Any + Send>;

fn output_as<T: 'static>(output: Output) -> T {
    *output.downcast().expect("work returns the type that it was made with")
}

/// A read in the kernel cannot be cancelled, so work that overruns is left behind on its thread. Where no thread can be
/// had, as at the limit on processes, the work is done without a deadline.
pub fn within<T: Send + 'static>(limit: Duration, work: impl FnOnce() -> T + Send + 'static) -> Result<T, String> {
    hand_off(limit, Box::new(|| Box::new(work())))
        .unwrap_or_else(|work| catch_unwind(AssertUnwindSafe(work)).map_err(|_| CRASHED.into()))
        .map(output_as)
}

/// The same for callers that must never wait: `None` if there is no thread for it.
pub fn on_thread<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<Result<T, String>> {
    Some(hand_off(limit, Box::new(|| Box::new(work()))).ok()?.map(output_as))
}

/// Gives the work back if there is no thread for it.
fn hand_off(limit: Duration, work: Work) -> Result<Result<Output, String>, Work> {
    if limit.is_zero() {
        return Ok(Err("there was no time left to look".into()));
    }
    let ((give, take), (sender, receiver)) = (mpsc::sync_channel::<Work>(1), mpsc::sync_channel(1));
    let Ok(thread) = thread::Builder::new().spawn(move || drop(take.recv().map(|work| sender.send(work())))) else {
        return Err(work);
    };
    give.send(work).map_err(|unsent| unsent.0)?;
    // Some callers go on to fork, which they may do only with one thread.
    Ok(receiver.recv_timeout(limit).inspect(|_| drop(thread.join())).map_err(|error| match error {
        RecvTimeoutError::Timeout => format!("no answer within {:.0?}; a file system may be hung", limit),
        RecvTimeoutError::Disconnected => CRASHED.into(),
    }))
}

static FORBIDDEN: AtomicBool = AtomicBool::new(false);

/// From now on no program is started. For evidence whose programs and variables were read from a log.
pub fn forbid_programs() {
    FORBIDDEN.store(true, Ordering::Relaxed);
}

/// What a program prints on stdout and stderr, if it ends soon and well.
pub fn output_of(command: Command) -> Option<Vec<u8>> {
    output_within(command, Duration::from_secs(5), 1 << 20)
}

pub fn output_within(mut command: Command, time: Duration, bytes: u64) -> Option<Vec<u8>> {
    let (reader, writer) = std::io::pipe().ok().filter(|_| !FORBIDDEN.load(Ordering::Relaxed))?;
    let mut child = command.stdin(Stdio::null()).stdout(writer.try_clone().ok()?).stderr(writer).spawn().ok()?;
    drop(command);
    let output = within(time, move || {
        let mut output = Vec::new();
        reader.take(bytes).read_to_end(&mut output).map(|_| output)
    });
    if output.is_err() {
        let _ = child.kill();
    }
    child.wait().ok().filter(|status| status.success()).and(output.ok()?.ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_hangs_or_panics_is_an_error() {
        let (_keep, never) = mpsc::channel::<()>();
        assert!(within(Duration::from_millis(1), move || never.recv()).unwrap_err().contains("hung"));
        assert!(within(Duration::from_secs(60), || panic!("on purpose")).unwrap_err().contains("crashed"));
        assert_eq!(within(Duration::from_secs(60), || 7), Ok(7));
    }
}
