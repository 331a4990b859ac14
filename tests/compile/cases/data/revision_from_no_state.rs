use saga_compile_tests::*;

#[derive(Serialize, Deserialize, SagaState)]
#[saga_state(revision = 2, from = String)] // here
struct Cart {}

impl From<String> for Cart {
    fn from(_: String) -> Self {
        Self {}
    }
}

fn main() {}
