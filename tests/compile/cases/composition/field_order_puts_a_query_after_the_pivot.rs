use saga_compile_tests::*;

#[saga(name = "shop", version = 1)]
struct Shop {
    #[start]
    pay: Pay, // here
    finish: Finish,
}

#[saga_executor(pivot, state = Order, next(_))]
struct Pay;
stubs!(Pivot for Pay);

fn main() {}
