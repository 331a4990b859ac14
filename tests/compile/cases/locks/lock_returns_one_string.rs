use saga_compile_tests::*;

fn wallet(order: &Order) -> String {
    order.notes.concat()
}

#[saga_executor(query, state = Order, lock = wallet)] // here
struct Hold;

stubs!(Query for Hold);

fn main() {}
