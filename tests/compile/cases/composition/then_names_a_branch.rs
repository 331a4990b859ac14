use saga_compile_tests::*;

#[saga(name = "shop", version = 1)]
struct Shop {
    #[start]
    #[step(then = hotel)]
    split: Split, // here
    hotel: BookHotel,
}

#[saga_executor(query, state = Order, fork(BookHotel))]
struct Split;
stubs!(Query for Split);

fn main() {}
