use saga_compile_tests::*;

#[derive(SagaEvent)]
enum CartEvent {
    Paid { at: std::time::Instant }, // here
}

#[derive(Serialize, Deserialize, SagaState)]
#[saga_state(event = CartEvent)]
struct Cart;

fn main() {}
