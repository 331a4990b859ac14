use saga_compile_tests::*;

async fn book(engine: Engine) {
    let _ = engine.start::<BookHotel>("key", Order::default()).await; // here
}

fn main() {}
