use saga_compile_tests::*;

#[saga(name = "shop", version = 1)]
struct Shop {
    #[start]
    split: Split, // here
    payment: Payment,
}

#[saga_executor(query, state = Order, fork_each(Payment), wait = first)]
struct Split;
stubs!(Query for Split);

#[saga(name = "payment", version = 1)]
struct Payment {
    #[start]
    pay: Pay,
}

#[saga_executor(pivot, state = Order, next(_))]
struct Pay;
stubs!(Pivot for Pay);

fn main() {}
