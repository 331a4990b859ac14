use saga_compile_tests::*;

#[derive(SagaEvent)]
enum CartEvent {
    #[saga_event(rename = "PAID")]
    Charged,
    Paid, // here
}

#[derive(Serialize, Deserialize, SagaState)]
#[saga_state(event = CartEvent)]
struct Cart;

fn main() {}
