use saga_compile_tests::*;

#[derive(serde::Serialize, serde::Deserialize, SagaState)]
struct Basket {
    #[saga_state(index)]
    total: Vec<Receipt>, // here
}

fn main() {}
