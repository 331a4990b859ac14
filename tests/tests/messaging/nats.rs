use std::{assert_matches, time::Duration};

use futures_util::StreamExt;
use saga_core::{Message, Status};
use saga_nats::Nats;
use saga_store_seaorm::{Incoming, Subscription, Transport, TransportError};
use saga_tests::{
    PATIENCE, TestDb, cluster::free_ports, eventually, on_every_database, server_url,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
    time::{sleep, timeout},
};

use crate::{
    service::ledger,
    shop::{Shop, order},
};

on_every_database!(remote_steps_run_over_jetstream);

/// Runs `test` in a namespace of its own.
async fn with_nats(test: impl AsyncFnOnce(&Nats, &str)) {
    let Some(url) = server_url("NATS_URL") else { return };
    let namespace = format!("test-{:016x}", rand::random::<u64>());
    let nats = Nats::connect(url).await.unwrap().namespace(&namespace).unwrap();
    test(&nats, &namespace).await;
    for stream in ["queue", "events"] {
        nats.jetstream().delete_stream(format!("{namespace}-{stream}")).await.ok();
    }
}

async fn next(messages: &mut Subscription) -> Incoming {
    timeout(PATIENCE, messages.next()).await.unwrap().unwrap()
}

fn note(subject: &str, text: impl ToString) -> Message {
    Message::new(subject, "key", text.to_string()).unwrap()
}

async fn remote_steps_run_over_jetstream(db: TestDb) {
    with_nats(async |nats, _| {
        let shop = Shop::closed(db, nats.clone()).await;
        let early = shop.start("a\r\nb", order("flaky")).await;
        early.wait_idle().await.unwrap();
        shop.serve().await;
        assert_eq!(early.wait().await.unwrap().status(), Status::Succeeded);
        assert_eq!(shop.place("c", order("piano")).await.status(), Status::Compensated);
        let expected =
            ["a\r\nb reserved", "a\r\nb shipped", "c back on the shelf of piano", "c reserved"];
        assert_eq!(ledger(&shop.warehouse).await, expected);
    })
    .await;
}

#[tokio::test]
async fn a_message_waits_for_its_consumer_and_comes_again_on_request() {
    with_nats(async |nats, _| {
        let mut first = Message::new("stock.reserve", " ü 100%\r\n", &b"\0\xff"[..]).unwrap();
        first.headers.insert("content-type".into(), "application/octet-stream".into());
        let second = note("stock.reserve", "");
        for message in [&first, &first, &second] {
            nats.publish(message).await.unwrap();
        }
        let mut messages = nats.subscribe("warehouse", "stock.reserve").await.unwrap();
        let (one, two) = (next(&mut messages).await, next(&mut messages).await);
        assert_eq!((&one.message, one.deliveries, &two.message), (&first, 1, &second));
        two.receipt.ack().await;
        one.receipt.retry(Duration::from_millis(10)).await;
        let again = next(&mut messages).await;
        assert_eq!((again.message, again.deliveries), (first, 2));
    })
    .await;
}

#[tokio::test]
async fn every_consumer_gets_every_event() {
    with_nats(async |nats, _| {
        let event = note("events.order", "placed");
        nats.publish(&note("events.other", "noise")).await.unwrap();
        nats.publish(&event).await.unwrap();
        for consumer in ["stock", "stock.flows"] {
            let incoming = next(&mut nats.subscribe(consumer, "events.order").await.unwrap()).await;
            assert_eq!(incoming.message, event);
            incoming.receipt.ack().await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_busy_consumer_spends_no_tries_on_messages_that_wait() {
    const BACKLOG: usize = 300;
    with_nats(async |nats, _| {
        for number in 0..BACKLOG {
            nats.publish(&note("work", number)).await.unwrap();
        }
        let mut messages = nats.subscribe("worker", "work").await.unwrap();
        for number in 0..BACKLOG {
            let incoming = next(&mut messages).await;
            assert_eq!(
                (incoming.message.payload, incoming.deliveries),
                (number.to_string().into(), 1)
            );
            // The first takes longer than the server waits for a sign of life.
            sleep(Duration::from_millis(if number == 0 { 6000 } else { 2 })).await;
            incoming.receipt.ack().await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_subscription_ends_when_the_server_has_lost_its_consumer() {
    with_nats(async |nats, namespace| {
        let mut messages = nats.subscribe("worker", "work").await.unwrap();
        nats.jetstream().delete_stream(format!("{namespace}-queue")).await.unwrap();
        let message = note("work", "after the loss");
        nats.publish(&message).await.unwrap();
        assert!(timeout(PATIENCE, messages.next()).await.unwrap().is_none());
        let mut messages = nats.subscribe("worker", "work").await.unwrap();
        assert_eq!(next(&mut messages).await.message, message);
    })
    .await;
}

#[tokio::test]
async fn what_nats_can_never_carry_is_rejected() {
    with_nats(async |nats, _| {
        let with = |name: &str, value: &str| {
            let mut message = note("work", "");
            message.headers.insert(name.into(), value.into());
            message
        };
        for message in [
            note("work", "x".repeat(2 << 20)),
            with("note", &"x".repeat(100_000)),
            with("note", "a\r\nother: b"),
            with("Nats-Rollup", "all"),
        ] {
            let refused = nats.publish(&message).await;
            assert_matches!(refused, Err(TransportError::Rejected(_)));
        }
        assert_matches!(
            nats.subscribe("worker", "work.>").await.err(),
            Some(TransportError::Rejected(_))
        );
        nats.publish(&note("work", "fine")).await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn a_failed_connection_shows_no_password() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    for url in [format!("nats://me:hunter2@{address}"), format!("nats://me:hunter2@{address}x")] {
        let error = Nats::connect(url).await.unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn new_streams_on_a_cluster_have_three_replicas() {
    let Some(_) = server_url("NATS_URL") else { return };
    let (folder, first) = (tempfile::tempdir().unwrap(), free_ports().unwrap());
    let address = |offset: u16| format!("nats://127.0.0.1:{}", first + offset);
    let routes = [3, 4, 5].map(address).join(",");
    // Debian keeps daemons out of a normal user's PATH.
    let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
    let _servers = [0, 1, 2].map(|number| {
        let mut server = tokio::process::Command::new("nats-server");
        server.env("PATH", &path).stderr(std::process::Stdio::null()).kill_on_drop(true);
        server.args(["-js", "--addr", "127.0.0.1", "--port", &(first + number).to_string()]);
        server.args(["--name", &format!("server-{number}"), "--cluster_name", "test"]);
        server.args(["--cluster", &address(3 + number), "--routes", &routes]);
        server.arg("--store_dir").arg(folder.path().join(number.to_string())).spawn().unwrap()
    });
    eventually("a server", async || Nats::connect(address(0)).await.is_ok()).await;
    let nats = Nats::connect(address(0)).await.unwrap();

    eventually("a leader", async || nats.publish(&note("work", 1)).await.is_ok()).await;

    let stream = nats.jetstream().get_stream("saga-queue").await.unwrap();
    assert_eq!(stream.cached_info().config.num_replicas, 3);
}

#[tokio::test]
async fn tls_begins_where_rustls_has_no_provider_of_its_own_choice() {
    #[allow(deprecated, reason = "`async-nats` calls it, unless it is given a configuration")]
    let left_to_choose = std::panic::catch_unwind(rustls::ClientConfig::builder);
    assert!(left_to_choose.is_err());
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("tls://{}", server.local_addr().unwrap());
    let first_byte = async move {
        let (mut client, _) = server.accept().await.unwrap();
        client.write_all(b"INFO {\"tls_required\":true}\r\n").await.unwrap();
        client.read_u8().await.unwrap()
    };

    let (connected, first_byte) = tokio::join!(Nats::connect(url), first_byte);

    const HANDSHAKE: u8 = 22;
    assert_eq!(first_byte, HANDSHAKE);
    assert_matches!(connected, Err(TransportError::Unavailable(_)));
}
