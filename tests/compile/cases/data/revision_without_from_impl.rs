use saga_compile_tests::*;

#[derive(Serialize, Deserialize, SagaState)]
#[saga_state(revision = 2, from = Order)] // here
struct Cart {}

fn main() {}
