//! A loopback proxy in front of a database, whose connections fail on request.

use std::{future::pending, io, sync::Arc};

use parking_lot::Mutex;
use reqwest::Url;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};

/// What happens to the connection whose client next sends some text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trip {
    /// The server gets the text, and the connection drops in place of its reply.
    LoseReply,
    /// The text is lost, and the connection stays open and carries nothing more.
    Silence,
}

#[derive(Default)]
struct Faults {
    refusing: bool,
    trip: Option<(String, Trip)>,
}

/// The proxy. Dropping it drops its connections.
pub struct Proxy {
    url: String,
    faults: Arc<Mutex<Faults>>,
    cuts: watch::Sender<()>,
    silences: watch::Sender<()>,
    _listener: JoinSet<()>,
}

impl Proxy {
    /// Listens on a free port, for the server at `url`.
    pub async fn to(url: &str) -> anyhow::Result<Self> {
        let mut url = Url::parse(url)?;
        let port = if url.scheme().starts_with("postgres") { 5432 } else { 3306 };
        let server = url.socket_addrs(|| Some(port))?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        url.set_host(Some("127.0.0.1"))?;
        url.set_port(Some(listener.local_addr()?.port())).ok();
        // A trip reads what the client sends.
        let plain = if port == 5432 { ("sslmode", "disable") } else { ("ssl-mode", "disabled") };
        url.query_pairs_mut().append_pair(plain.0, plain.1);

        let (faults, cuts, silences) = Default::default();
        let mut proxy = Self { url: url.into(), faults, cuts, silences, _listener: JoinSet::new() };
        let (faults, cuts, silences) =
            (proxy.faults.clone(), proxy.cuts.clone(), proxy.silences.clone());
        proxy._listener.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                if faults.lock().refusing {
                    continue;
                }
                let (mut cut, silence) = (cuts.subscribe(), silences.subscribe());
                let (server, faults) = (server.clone(), faults.clone());
                connections.spawn(async move {
                    let relaying = async {
                        relay(client, TcpStream::connect(&*server).await?, &faults, silence).await
                    };
                    tokio::select! {
                        _ = cut.changed() => {}
                        _ = relaying => {}
                    }
                });
            }
        });
        Ok(proxy)
    }

    /// The database's URL by way of the proxy, without TLS.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Drops every open connection.
    pub fn cut(&self) {
        self.cuts.send_replace(());
    }

    /// While it is down, it drops every connection, new ones too.
    pub fn set_down(&self, down: bool) {
        self.faults.lock().refusing = down;
        if down {
            self.cut();
        }
    }

    /// The open connections stay open and carry nothing more, as when a host loses power.
    pub fn silence(&self) {
        self.silences.send_replace(());
    }

    /// Lays a trip, which works once.
    pub fn trip_on(&self, text: &str, trip: Trip) {
        self.faults.lock().trip = Some((text.to_owned(), trip));
    }

    /// Whether the last trip has worked.
    pub fn has_tripped(&self) -> bool {
        self.faults.lock().trip.is_none()
    }
}

async fn relay(
    mut client: TcpStream,
    mut server: TcpStream,
    faults: &Mutex<Faults>,
    mut silence: watch::Receiver<()>,
) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut request, mut reply) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    let mut trip = None;
    loop {
        tokio::select! {
            biased;
            _ = silence.changed() => return pending().await,
            read = server.read(&mut reply) => match read? {
                size if size == 0 || trip == Some(Trip::LoseReply) => return Ok(()),
                size => client.write_all(&reply[..size]).await?,
            },
            read = client.read(&mut request) => {
                let sent = &request[..read?];
                let holds = |text: &str| sent.windows(text.len()).any(|part| part == text.as_bytes());
                trip = trip.or_else(|| Some(faults.lock().trip.take_if(|(text, _)| holds(text))?.1));
                match trip {
                    Some(Trip::Silence) => return pending().await,
                    _ if sent.is_empty() => return Ok(()),
                    _ => server.write_all(sent).await?,
                }
            }
        }
    }
}
