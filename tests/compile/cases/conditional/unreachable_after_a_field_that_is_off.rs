use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder {
    #[cfg(false)]
    audit: Audit,
    #[start]
    pay: Pay,
    #[cfg(true)]
    finish: Finish, // here
}

#[saga_executor(query, state = Order)]
struct Pay;

stubs!(Query for Pay);

fn main() {}
