use saga_compile_tests::*;

#[derive(SagaEvent)]
struct CartEvent; // here

#[derive(Serialize, Deserialize, SagaState)]
#[saga_state(event = CartEvent)]
struct Cart;

fn main() {}
