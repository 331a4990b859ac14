use saga_compile_tests::*;

#[derive(SagaEvent)]
#[saga_event(rename = "CART")] // here
enum CartEvent {
    Paid,
}

#[derive(Serialize, Deserialize, SagaState)]
#[saga_state(event = CartEvent)]
struct Cart;

fn main() {}
