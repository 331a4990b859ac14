use saga_compile_tests::*;

#[derive(Serialize, Deserialize, SagaState)]
#[saga_state(revision = 2, from = Cart)] // here
struct Cart {}

fn main() {}
