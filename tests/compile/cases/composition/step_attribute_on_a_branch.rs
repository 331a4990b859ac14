use saga_compile_tests::*;

#[saga(name = "shop", version = 1)]
struct Shop {
    #[start]
    split: Split,
    #[step(name = "inn")]
    hotel: BookHotel, // here
}

#[saga_executor(query, state = Order, fork(BookHotel))]
struct Split;
stubs!(Query for Split);

fn main() {}
