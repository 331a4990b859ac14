use saga_compile_tests::*;

#[saga(name = "shop", version = 1)]
struct Shop {
    #[start]
    #[step] // here
    finish: Finish,
}

fn main() {}
