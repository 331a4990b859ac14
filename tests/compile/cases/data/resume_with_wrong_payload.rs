use saga_compile_tests::*;

#[saga_executor(query, state = Order, resume = Receipt)]
struct Pay;

stubs!(Query for Pay);

async fn webhook(engine: Engine, token: saga_core::ResumeToken) {
    let _ = engine.resume::<Pay>(&token, Room).await; // here
}

fn main() {}
