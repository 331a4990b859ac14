use saga_compile_tests::*;

#[derive(Serialize, Deserialize, SagaState)]
#[saga_state] // here
struct Cart;

#[saga_executor(query, state = Cart)]
struct Pay;

stubs!(Query for Pay);

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[start]
    pay: Pay,
}

fn main() {}
