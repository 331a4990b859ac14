use saga_core::Saga;

use crate::{paying::SplitBill, shop::PlaceOrder};

#[test]
fn mermaid_shows_edges_chains_and_the_pivot() {
    let expected = r#"flowchart TD
    n0(["place-order v1"])
    n1["check-user<br>query"]
    n2["review<br>query"]
    n3["reserve<br>command"]
    n4["charge<br>command"]
    n5("warn<br>revert before")
    n6{{"ship<br>pivot"}}
    n7(["end"])
    n8("revert reserve")
    n9("revert charge")
    n0 --> n1
    n1 --> n3
    n1 --> n2
    n2 --> n3
    n3 --> n4
    n3 -.-> n8
    n4 --> n6
    n4 -.-> n5
    n5 -.-> n9
    n6 --> n7
"#;
    assert_eq!(PlaceOrder::graph().mermaid(), expected);
}

#[test]
fn dot_shows_a_fork_with_its_branch_and_its_join() {
    let expected = r#"digraph "split-bill" {
    n0 [label="split-bill v1", shape=ellipse];
    n1 [label="split\nquery", shape=box];
    n2 [label="close\nquery", shape=box];
    n3 [label="end", shape=ellipse];
    subgraph cluster_4 {
    n4 [label="pay-bill\na branch for each", shape=box3d];
    n5 [label="pay\ncommand, takes callbacks", shape=box];
    n6 [label="revert pay", shape=box, style=dashed];
    }
    n0 -> n1;
    n1 -> n4;
    n4 -> n5;
    n5 -> n2;
    n5 -> n6 [style=dashed];
    n2 -> n3;
}
"#;
    assert_eq!(SplitBill::graph().dot(), expected);
}

#[test]
fn stored_text_stays_inside_its_label() {
    let mut graph = SplitBill::graph();
    graph.steps[1].name = "a\"]\n<b>&\\".to_owned();
    let (mermaid, dot) = (graph.mermaid(), graph.dot());
    assert!(mermaid.contains(r#"n2["a#34;#93;#92;n#60;b#62;#38;#92;<br>query"]"#), "{mermaid}");
    assert!(dot.contains(r#"n2 [label="a\"]\\n<b>&amp;\\\nquery", shape=box];"#), "{dot}");
}

#[test]
fn mermaid_nests_the_steps_of_branches_and_says_what_each_fork_waits_for() {
    let text = saga_tests::market::Basket::graph().mermaid();

    let frames = text.lines().map(str::trim).filter_map(|line| match line.split_once("[[") {
        Some((_, label)) => Some(label),
        None => (line == "end").then_some(line),
    });
    let expected = [
        "\"line<br>a branch for each, may fail alone\"]]",
        "\"quote<br>a branch for each, the first wins\"]]",
        "end",
        "\"label<br>a branch for each\"]]",
        "end",
        "end",
    ];
    assert_eq!(Vec::from_iter(frames), expected);
    assert_eq!(text.matches("subgraph").count(), 3);
    assert_eq!(text.matches("(\"revert book\")").count(), 2);
}
