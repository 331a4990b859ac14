use saga_compile_tests::*;

#[saga_executor(query, state = Order)]
struct Pay<'a>(&'a str); // here

stubs!(Query for Pay<'static>);

fn main() {}
