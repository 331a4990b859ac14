//! A node for the tests that need real processes. They start it; it does nothing by itself.

#[tokio::main]
async fn main() {
    saga_tests::cluster::serve_if_node().await;
}
