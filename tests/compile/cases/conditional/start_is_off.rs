use saga_compile_tests::*;

#[saga(name = "place-order", version = 1)]
struct PlaceOrder { // here
    #[cfg(false)]
    #[start]
    pay: Pay,
    finish: Finish,
}

fn main() {}
