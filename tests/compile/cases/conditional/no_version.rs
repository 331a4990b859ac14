use saga_compile_tests::*;

#[saga(name = "place-order")] // here
struct PlaceOrder {
    #[cfg(true)]
    #[start]
    finish: Finish,
}

fn main() {}
