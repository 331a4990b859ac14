use saga_compile_tests::*;

#[derive(Serialize, Deserialize, SagaState)]
#[saga_state(from = Order)] // here
struct Cart {}

fn main() {}
