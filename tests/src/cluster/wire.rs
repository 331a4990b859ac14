//! Questions and answers in both directions over a pair of pipes, as lines of JSON.

use std::{collections::HashMap, future::pending, sync::Arc};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::{RawValue, to_raw_value};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    sync::{mpsc, oneshot},
};

#[derive(Serialize, Deserialize)]
enum Frame {
    Question(u64, Box<RawValue>),
    Answer(u64, Box<RawValue>),
}

#[derive(Default)]
struct Open {
    last: u64,
    questions: HashMap<u64, oneshot::Sender<Box<RawValue>>>,
}

/// The other end.
#[derive(Clone)]
pub(super) struct Peer {
    outgoing: mpsc::UnboundedSender<Frame>,
    open: Arc<Mutex<Open>>,
}

impl Peer {
    /// `answer` is called in the order of the questions. Its futures run side by side.
    pub fn connect<Q: DeserializeOwned + 'static, A: Serialize + 'static>(
        input: impl AsyncRead + Unpin + Send + 'static,
        output: impl AsyncWrite + Unpin + Send + 'static,
        answer: impl Fn(Q) -> BoxFuture<'static, A> + Send + 'static,
    ) -> Self {
        let (outgoing, mut frames) = mpsc::unbounded_channel();
        let peer = Self { outgoing, open: Arc::default() };
        let receiving = peer.clone().receive(input, answer);
        tokio::spawn(async move {
            // What a dead process wrote is still read, though nothing can be sent to it.
            let sending = async {
                send(&mut frames, output).await.ok();
                pending().await
            };
            tokio::select! {
                () = receiving => {}
                () = sending => {}
            }
        });
        peer
    }

    /// `None` if the other end has gone.
    pub async fn ask<A: DeserializeOwned>(&self, question: impl Serialize) -> Option<A> {
        let (reply, answer) = oneshot::channel();
        let number = {
            let mut open = self.open.lock();
            let number = open.last + 1;
            open.last = number;
            open.questions.insert(number, reply);
            number
        };
        self.outgoing.send(Frame::Question(number, to_raw_value(&question).unwrap())).ok()?;
        tokio::select! {
            biased;
            answer = answer => Some(serde_json::from_str(answer.ok()?.get()).unwrap()),
            () = self.gone() => None,
        }
    }

    pub async fn gone(&self) {
        self.outgoing.closed().await;
    }

    async fn receive<Q: DeserializeOwned, A: Serialize + 'static>(
        self,
        input: impl AsyncRead + Unpin,
        answer: impl Fn(Q) -> BoxFuture<'static, A>,
    ) {
        let mut lines = BufReader::with_capacity(1 << 16, input).lines();
        // A kill may cut the last line short.
        while let Ok(Some(line)) = lines.next_line().await
            && let Ok(frame) = serde_json::from_str(&line)
        {
            match frame {
                Frame::Question(number, question) => {
                    let answer = answer(serde_json::from_str(question.get()).unwrap());
                    let outgoing = self.outgoing.clone();
                    tokio::spawn(async move {
                        let answer = to_raw_value(&answer.await).unwrap();
                        outgoing.send(Frame::Answer(number, answer)).ok();
                    });
                }
                Frame::Answer(number, answer) => {
                    let reply = self.open.lock().questions.remove(&number);
                    reply.unwrap().send(answer).ok();
                }
            }
        }
    }
}

async fn send(
    frames: &mut mpsc::UnboundedReceiver<Frame>,
    mut output: impl AsyncWrite + Unpin,
) -> std::io::Result<()> {
    let (mut batch, mut bytes) = (Vec::new(), Vec::new());
    while frames.recv_many(&mut batch, 1024).await > 0 {
        bytes.clear();
        for frame in batch.drain(..) {
            serde_json::to_writer(&mut bytes, &frame)?;
            bytes.push(b'\n');
        }
        output.write_all(&bytes).await?;
        output.flush().await?;
    }
    Ok(())
}
