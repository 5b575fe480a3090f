//! Once the command has ended, a request to end must end gpuwhy, wherever it is busy or blocked.
//!
//! Not at once, though: a scheduler signals the processes of a job one after another, so the signal that ended the
//! command may reach us only now, and its report is wanted. This is the one place with signal handlers, since there is
//! no loop to read a descriptor in, and a thread would stand in the way of forking.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};

use gpuwhy_model::End;

use super::{process, signal};

const REQUESTS: [i32; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
const GRACE_SECONDS: u32 = 1;

/// The command's exit status, or its signal negated.
static ENDING: AtomicI32 = AtomicI32::new(0);
static REQUEST: AtomicI32 = AtomicI32::new(0);
static IS_ARMED: AtomicBool = AtomicBool::new(false);

extern "C" fn on_request(signal: i32) {
    if REQUEST.swap(signal, Relaxed) == 0 {
        // SAFETY: it takes only a number.
        unsafe { libc::alarm(GRACE_SECONDS) };
    }
}

extern "C" fn on_alarm(_: i32) {
    match (ENDING.load(Relaxed), REQUEST.load(Relaxed)) {
        (_, 0) => {}
        // Output may be undelivered, so this is no success.
        (0, request) => process::die_by(request),
        (signal @ ..0, _) => process::die_by(-signal),
        (status, _) => process::exit_now(status),
    }
}

fn handle(signal: i32, handler: libc::sighandler_t) {
    // SAFETY: both handlers use only atomics and calls that are safe in one.
    unsafe {
        if libc::signal(signal, handler) == libc::SIG_IGN {
            libc::signal(signal, libc::SIG_IGN);
        }
    }
}

/// From now on, a request ends this process within a second: as the command did, if that failed.
pub fn leave_on_request(end: End) {
    ENDING.store(
        match end {
            End::Exit(status) => status,
            End::Signal(signal) => -signal,
        },
        Relaxed,
    );
    IS_ARMED.store(true, Relaxed);
    handle(libc::SIGALRM, on_alarm as *const () as _);
    REQUESTS.into_iter().for_each(|request| handle(request, on_request as *const () as _));
    signal::unblock(&REQUESTS);
    signal::unblock(&[libc::SIGALRM]);
}

/// Takes that back, and leaves the signals blocked. Where a request has come already, it stands, and this says false.
pub fn stay_on_request() -> bool {
    signal::block(&REQUESTS);
    let is_unasked = REQUEST.load(Relaxed) == 0;
    if is_unasked {
        disarm();
    }
    is_unasked
}

/// Also for a forked child, which inherits the handlers and not the alarm.
pub(super) fn disarm() {
    if IS_ARMED.swap(false, Relaxed) {
        REQUEST.store(0, Relaxed);
        for signal in REQUESTS.into_iter().chain([libc::SIGALRM]) {
            signal::block(&[signal]);
            handle(signal, libc::SIG_DFL);
        }
    }
}
