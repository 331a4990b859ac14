//! A rate that all nodes share.
//!
//! Time is divided into evenly spaced *turns*, one for each attempt. A node reserves the next few in
//! the store, and no more until it has used those, so a node that dies wastes next to none.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Mutex, Semaphore},
    time::sleep,
};

const MILLISECOND: i64 = 1_000_000;
/// A turn is lost if it is not used within this time. That bounds how far attempts can bunch up.
const LIFETIME: i64 = 30 * MILLISECOND;
/// Turns that passed this recently may still be reserved, which makes up for the time that it takes.
const BACKDATING: i64 = 20 * MILLISECOND;
/// How much time a node reserves at once, unless the store is slow.
const BLOCK: i64 = 20 * MILLISECOND;
/// Nodes' clocks follow the database's more closely than this.
const MAX_SKEW: i64 = 5000 * MILLISECOND;
/// A node announces the attempts of this part of a second ahead of their turns.
const ANNOUNCED_PART: u32 = 10;

/// Whether the database's clock was set back since `earlier`, which voids the times reserved by then.
pub(crate) fn has_stepped_back(earlier: i64, now: i64) -> bool {
    earlier.saturating_sub(now) > MAX_SKEW
}

pub(crate) struct Rate {
    /// Between two turns. Like every time here, it is in nanoseconds.
    interval: i64,
    /// One for each attempt that has been admitted, and has not had its turn.
    pub(super) announced: Arc<Semaphore>,
    block: Mutex<Block>,
}

/// The turns that this node has reserved.
#[derive(Default)]
struct Block {
    next: i64,
    left: i64,
    size: i64,
    lost: i64,
    reserved_at: i64,
    /// How long the last two reservations took. One slow one says nothing about the next.
    latencies: [i64; 2],
}

impl Rate {
    pub(super) fn new(per_second: u32) -> Self {
        Self {
            interval: 1000 * MILLISECOND / i64::from(per_second),
            announced: Arc::new(Semaphore::new(per_second.div_ceil(ANNOUNCED_PART) as usize)),
            block: Mutex::default(),
        }
    }

    /// Waits for a turn. `reserve(earliest, length)` takes that much time from all nodes, and returns
    /// where it begins.
    pub async fn turn<F>(&self, now: impl Fn() -> i64, reserve: impl Fn(i64, i64) -> F)
    where
        F: Future<Output = i64>,
    {
        let block = &mut *self.block.lock().await;
        loop {
            let late_by = now().saturating_sub(block.next);
            if block.left == 0 || has_stepped_back(block.reserved_at, now()) {
                let [previous, last] = block.latencies;
                let latency = previous.min(last);
                let wanted = if block.lost == 0 { block.size * 2 } else { block.size - block.lost };
                let size = wanted.min(BLOCK.max(latency * 4) / self.interval).max(1);
                let began = now();
                let next = reserve(began + latency - BACKDATING, size * self.interval).await;
                let latencies = [last, (now() - began).clamp(0, MAX_SKEW)];
                *block = Block { next, left: size, size, lost: 0, reserved_at: began, latencies };
            } else if late_by < 0 {
                sleep(Duration::from_nanos(late_by.unsigned_abs())).await;
            } else if late_by >= LIFETIME {
                let lost = block.left.min((late_by - LIFETIME) / self.interval + 1);
                block.lost += lost;
                block.advance(lost, self.interval);
            } else {
                return block.advance(1, self.interval);
            }
        }
    }
}

impl Block {
    fn advance(&mut self, turns: i64, interval: i64) {
        self.left -= turns;
        self.next += turns * interval;
    }
}
