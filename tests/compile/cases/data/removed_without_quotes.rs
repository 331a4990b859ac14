use saga_compile_tests::*;

#[derive(Serialize, Deserialize, SagaState)]
#[saga_state(removed(coupon))] // here
struct Cart {}

fn main() {}
