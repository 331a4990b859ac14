//! Faults that hit one of a call's HTTP requests, so that the executor's own handling of them runs.

use std::{cell::RefCell, sync::Arc};

use parking_lot::Mutex;

use super::fault::Fault;
use crate::definition::context::StepContext;

struct RunningCall {
    context: Arc<StepContext>,
    requests: usize,
    /// With the number of the request that it waits for, from 0.
    fault: Option<(Fault, usize)>,
}

// The kit runs on one thread, and so do the test's mock servers.
thread_local!(static RUNNING: RefCell<Vec<Arc<Mutex<RunningCall>>>> = RefCell::default());

/// Counts a call's requests for as long as it lives.
pub(super) struct RequestWatch(Arc<Mutex<RunningCall>>);

impl RequestWatch {
    pub fn new(context: Arc<StepContext>, fault: Option<(Fault, usize)>) -> Self {
        let call = Arc::new(Mutex::new(RunningCall { context, requests: 0, fault }));
        RUNNING.with_borrow_mut(|running| running.push(call.clone()));
        Self(call)
    }

    pub fn requests(&self) -> usize {
        self.0.lock().requests
    }
}

impl Drop for RequestWatch {
    fn drop(&mut self) {
        RUNNING.with_borrow_mut(|running| running.retain(|call| !Arc::ptr_eq(call, &self.0)));
    }
}

/// For an HTTP client or a mock server, as `saga-http` has: tells the kit of a request, and returns
/// the fault that the caller must then act out. Call it once for each request, on the test's thread.
///
/// The request's `idempotency_key` shows which call it belongs to, if several are running.
pub fn fault_for_request(idempotency_key: Option<&str>) -> Option<Fault> {
    RUNNING.with_borrow(|running| {
        let has_key = |call: &&Arc<Mutex<RunningCall>>| {
            idempotency_key.is_some_and(|key| key.contains(call.lock().context.key().as_str()))
        };
        let call = &mut *running.iter().find(has_key).or(running.last())?.lock();
        call.requests += 1;
        let number = call.requests - 1;
        call.fault.take_if(|(_, at)| *at == number).map(|(fault, _)| fault)
    })
}
