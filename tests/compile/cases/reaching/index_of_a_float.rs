use saga_compile_tests::*;

#[derive(serde::Serialize, serde::Deserialize, SagaState)]
struct Basket {
    #[saga_state(index)]
    total: f64, // here
}

fn main() {}
