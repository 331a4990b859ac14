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
struct Pace {
    skipping: usize,
    working: usize,
    /// Whether it was the kit that paused the clock.
    paused: bool,
}

thread_local!(static PACE: RefCell<Pace> = RefCell::default());

struct Counted(fn(&mut Pace) -> &mut usize);

impl Counted {
    fn new(count: fn(&mut Pace) -> &mut usize) -> Self {
        adjust(|pace| *count(pace) += 1);
        Self(count)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        adjust(|pace| *self.0(pace) -= 1);
    }
}

fn adjust(change: impl FnOnce(&mut Pace)) {
    PACE.with_borrow_mut(|pace| {
        change(pace);
        let skips = pace.skipping > 0 && pace.working == 0;
        if Handle::try_current().is_err() {
            pace.paused = false;
        } else if skips && !pace.paused && is_running() {
            time::pause();
            pace.paused = true;
        } else if !skips && std::mem::take(&mut pace.paused) {
            time::resume();
        }
    });
}

/// Tokio cannot be asked, and panics if a paused clock is paused again.
fn is_running() -> bool {
    let (before, real) = (Instant::now(), std::time::Instant::now());
    while real.elapsed().is_zero() {
        std::hint::spin_loop();
    }
    Instant::now() > before
}

/// Runs the kit's own waiting.
pub(super) async fn skipping<T>(wait: impl Future<Output = T>) -> T {
    assert!(
        Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread,
        "the test kit controls the clock, which needs one thread: use plain #[tokio::test]"
    );
    let _counted = Counted::new(|pace| &mut pace.skipping);
    wait.await
}

/// Runs user code, which may wait for the world outside.
pub(super) async fn working<T>(work: impl Future<Output = T>) -> T {
    let _counted = Counted::new(|pace| &mut pace.working);
    work.await
}
