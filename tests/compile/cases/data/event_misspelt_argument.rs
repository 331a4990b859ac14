use saga_compile_tests::*;

#[derive(SagaEvent)]
enum CartEvent {
    #[saga_event(renamed = "CHARGED")] // here
    Paid,
}

#[derive(Serialize, Deserialize, SagaState)]
#[saga_state(event = CartEvent)]
struct Cart;

fn main() {}
