//! A saga that locks its buyer's wallet, and then waits for a service.

use saga_core::{EngineBuilder, Run, Waiting, prelude::*};
use serde::{Deserialize, Serialize};

use crate::eventually;

/// A payment from one wallet.
#[derive(Serialize, Deserialize, SagaState)]
pub struct Payment {
    /// The wallet.
    pub wallet: String,
}

fn wallet(payment: &Payment) -> [String; 1] {
    [format!("wallet:{}", payment.wallet)]
}

/// Its one step calls the service `psp`.
#[saga(name = "pay", version = 1)]
pub struct Pay {
    #[start]
    charge: Charge,
}

#[saga_executor(pivot, state = Payment, service = "psp", lock = wallet)]
struct Charge;

impl Pivot for Charge {
    async fn process(&self, _: &mut Payment, step: Step<Self>) -> StepResult<Self> {
        Ok(step.complete("CHARGED"))
    }
}

/// Has the engine run the saga.
pub fn register(engine: EngineBuilder) -> EngineBuilder {
    engine.saga(Pay { charge: Charge })
}

/// Pauses `psp`, and starts `first`, which holds the wallet and waits for that, and `second`, which
/// waits for the wallet.
pub async fn two_waiting(engine: EngineBuilder, wallet: &str) -> [Run<Pay>; 2] {
    let engine = register(engine).build().await.unwrap();
    engine.operator("ada").pause_service("psp", "<b>maintenance</b>").await.unwrap();
    let start = async |key| {
        let run = engine.start::<Pay>(key, Payment { wallet: wallet.to_owned() }).await.unwrap();
        let waiting = async || run.snapshot().await.unwrap().waiting();
        eventually("its wait", async || {
            matches!(waiting().await, Some(Waiting::Lock { .. } | Waiting::Service { .. }))
        })
        .await;
        run
    };
    [start("first").await, start("second").await]
}
