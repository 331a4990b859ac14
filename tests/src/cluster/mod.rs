//! For tests with real processes and real outages, and for the chaos harness.
//!
//! Nodes run one saga, [`PlaceOrder`], whose every step asks the test what to do. The test is
//! therefore the participant: it sees each call, and outlives each node.

mod orders;
mod participants;
mod process;
mod proxy;
mod server;
mod wire;

pub use self::{
    orders::{Charge, Order, PlaceOrder, with_orders},
    participants::{Action, Answer, Call, Heard, Participants, Request, Stage},
    process::{NodeProcess, NodeSettings, serve_if_node},
    proxy::{Proxy, Trip},
    server::{OwnServer, free_ports},
};
