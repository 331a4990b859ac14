//! Pauses tokio's clock while the kit waits and no user code runs.
//!
//! A paused clock jumps to the next timer whenever the runtime is idle. That skips the saga's waits,
//! but would also time out every executor that waits for a socket.

use std::cell::RefCell;

use tokio::{
    runtime::{Handle, RuntimeFlavor},
    time::{self, Instant},
};

#[derive(Default)]
struct ClockState {
    /// How many of the kit's own waits are in progress.
    skipping: usize,
    /// How many calls of user code are in progress.
    working: usize,
    /// How many of those wait only for timers.
    in_virtual_time: usize,
    /// Whether it was the kit that paused the clock.
    paused: bool,
}

thread_local!(static CLOCK: RefCell<ClockState> = RefCell::default());

/// Adds one to a counter of [`ClockState`] for as long as it lives.
struct CountGuard(fn(&mut ClockState) -> &mut usize);

impl CountGuard {
    fn new(count: fn(&mut ClockState) -> &mut usize) -> Self {
        adjust(|clock| *count(clock) += 1);
        Self(count)
    }
}

impl Drop for CountGuard {
    fn drop(&mut self) {
        adjust(|clock| *self.0(clock) -= 1);
    }
}

/// Applies `change`, then pauses or resumes the clock to match.
fn adjust(change: impl FnOnce(&mut ClockState)) {
    CLOCK.with_borrow_mut(|clock| {
        change(clock);
        let skips = clock.skipping > 0 && clock.working <= clock.in_virtual_time;
        if Handle::try_current().is_err() {
            clock.paused = false;
        } else if skips && !clock.paused && is_running() {
            time::pause();
            clock.paused = true;
        } else if !skips && std::mem::take(&mut clock.paused) {
            time::resume();
        }
    });
}

/// Whether tokio's clock is running, found by watching it move.
///
/// Tokio has no API for this, and panics if a paused clock is paused again.
fn is_running() -> bool {
    let before = Instant::now();
    let real = std::time::Instant::now();
    while real.elapsed().is_zero() {
        std::hint::spin_loop();
    }
    Instant::now() > before
}

/// Runs one of the kit's own waits, during which the clock jumps ahead unless user code is running.
pub(super) async fn skipping<T>(wait: impl Future<Output = T>) -> T {
    assert!(
        Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread,
        "the test kit controls the clock, which needs one thread: use plain #[tokio::test]"
    );
    let _guard = CountGuard::new(|clock| &mut clock.skipping);
    wait.await
}

/// Runs user code in real time, since it may wait for I/O.
pub(super) async fn working<T>(work: impl Future<Output = T>) -> T {
    let _guard = CountGuard::new(|clock| &mut clock.working);
    work.await
}

/// Within [`working`], lets the clock jump again.
pub(super) async fn in_virtual_time<T>(work: impl Future<Output = T>) -> T {
    let _guard = CountGuard::new(|clock| &mut clock.in_virtual_time);
    work.await
}
