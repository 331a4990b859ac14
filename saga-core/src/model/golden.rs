//! Golden values of the stored format. A change to any of them needs a new format.

use uuid::Uuid;

use super::{
    callback::Receiver,
    entry::Entry,
    graph::Graph,
    json::Json,
    keys::{Direction, Seed},
    label,
    patch::Patch,
    rules::Rules,
};

#[test]
fn keys_tokens_and_branch_ids_derive_as_documented() {
    let seed = Seed(Uuid::from_u128(0x0001_0203_0405_0607_0809_0a0b_0c0d_0e0f));
    let key = |visit, direction| seed.key("reserve-stock", visit, direction).to_string();
    assert_eq!(key(0, Direction::Forward), "8160636c-7b74-89e7-9b40-55acc4fcb91e");
    assert_eq!(key(1, Direction::Forward), "97fa4e04-b31b-8b31-8863-56bcbb5b9463");
    assert_eq!(key(0, Direction::Revert), "8611c47c-f7f7-8010-806b-a8d0435174c6");
    let token = |rules, direction| seed.token(rules, "reserve-stock", 0, direction).to_string();
    assert_eq!(token(Rules::FIRST, Direction::Forward), key(0, Direction::Forward));
    assert_eq!(token(Rules::FIRST, Direction::Revert), key(0, Direction::Revert));
    assert_eq!(
        token(Rules::SECRET_TOKENS, Direction::Forward),
        "75f77bf2-916d-8cda-b5cf-7bf012c434b2"
    );
    assert_eq!(
        token(Rules::SECRET_TOKENS, Direction::Revert),
        "fa6e8faa-2f4f-86c8-9906-7c05728d77d1"
    );
    assert_eq!(
        seed.branch_id("reserve-stock", 0, 258).as_str(),
        "5852a6d4-0a9b-8b0b-8403-3ad900000102"
    );
}

#[test]
fn terms_of_labels_derive_as_documented() {
    assert_eq!(label::field_term("customer", "c-17").as_str(), "e6d9ff2d322505b893c680df43204bd7");
    let receiver = Receiver { step: "pay".into(), direction: Direction::Revert };
    assert_eq!(
        label::correlation_term(&receiver, "re-1").as_str(),
        "e83d164390db96b305498222bd481c5b"
    );
}

#[test]
fn digests_of_json_and_of_graphs_stay_the_same() {
    let json = Json::from_slice(br#"{"b": [1, "two", null], "a": {"c": 1.50}}"#).unwrap();
    assert_eq!(json.digest(), "d7958087b88f704733fce487b4851980");
    let graph: Graph = serde_json::from_str(
        r#"{"name":"order","version":2,"start":"a","custom_keys":true,"secrets":["card"],"steps":[
        {"name":"a","kind":"command","next":["b"],"ends":true,"in_doubt":"revert","resumes":true,
         "revert_before":"x","revert_after":"y","revert_resumes":true,"service":"stock"},
        {"name":"b","kind":"query","next":[],"ends":false,"resumes":false,"revert_resumes":false,
         "fork":{"sagas":["ticket"],"each":true,"join":"c"}},
        {"name":"c","kind":"pivot","next":["d"],"ends":false,"in_doubt":"confirm","resumes":false,"revert_resumes":false},
        {"name":"d","kind":"retriable","next":[],"ends":true,"in_doubt":"manual","resumes":false,"revert_resumes":false},
        {"name":"x","kind":"revert_before","next":[],"ends":true,"resumes":false,"revert_resumes":false},
        {"name":"y","kind":"revert_after","next":[],"ends":true,"resumes":false,"revert_resumes":false}]}"#,
    )
    .unwrap();
    assert_eq!(graph.id().0, 1_782_663_846_434_132);
}

#[test]
fn an_edit_of_a_state_is_read_as_documented() {
    let patch = Patch::parse(br#"@3 8 4 1 "by card""#).unwrap();
    assert_eq!(patch.base, 3);
    assert_eq!(patch.apply(br#"{"paid":null}"#).unwrap(), r#"{"paid":"by card"}"#);
}

/// The file has an entry of each kind, with each way out, cause, action and signal.
#[test]
fn every_kind_of_entry_is_read_and_written_the_same() {
    for line in include_str!("golden.jsonl").lines() {
        let entry: Entry = serde_json::from_str(line).expect(line);
        assert_eq!(serde_json::to_string(&entry).unwrap(), line);
        let stored = Entry::from_bytes(&entry.to_bytes()).expect(line);
        assert_eq!(serde_json::to_string(&stored).unwrap(), line);
    }
}

#[test]
fn a_short_entry_is_read_and_written_as_documented() {
    let forms = [
        (
            r#"[1,"reserve","RESERVED","pay",true,5,true,0]"#,
            r#"{"at":1,"change":{"done":{"step":"reserve","event":{"name":"RESERVED"},"then":{"next":"pay"}}},"state":true,"custody":{"owner":5,"starts":true,"told":0}}"#,
        ),
        (
            r#"[1,"pay","PAID",null,false,null,false,null]"#,
            r#"{"at":1,"change":{"done":{"step":"pay","event":{"name":"PAID"},"then":"complete"}},"custody":{}}"#,
        ),
    ];
    for (short, long) in forms {
        assert_eq!(Entry::from_bytes(long.as_bytes()).unwrap().to_bytes(), short);
        let read = Entry::from_bytes(short.as_bytes()).unwrap();
        assert_eq!(serde_json::to_string(&read).unwrap(), long);
    }
}
