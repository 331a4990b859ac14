use saga_compile_tests::*;

async fn webhook(engine: Engine, token: saga_core::ResumeToken) {
    let _ = engine.resume::<Finish>(&token, Receipt).await; // here
}

fn main() {}
