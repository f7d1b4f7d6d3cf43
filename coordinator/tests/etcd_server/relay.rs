//! A way to etcd on which one request is held up, as in a member that is frozen.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::time::timeout;

pub struct Relay {
    pub url: String,
    hold: Arc<Hold>,
}

#[derive(Default)]
struct Hold {
    marker: &'static [u8],
    used: AtomicBool,
    released: Notify,
    answered: Notify,
}

impl Relay {
    /// Holds the first request that contains `marker`, and hangs up on its sender.
    pub async fn to(etcd: &str, marker: &'static [u8]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let relay = Self { url, hold: Arc::new(Hold { marker, ..Hold::default() }) };
        let (etcd, hold) = (etcd.trim_start_matches("http://").to_owned(), relay.hold.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, etcd.clone(), hold.clone()));
            }
        });
        relay
    }

    /// Lets etcd have the request, and returns once it has answered. The sender never gets that answer.
    pub async fn deliver(&self) {
        self.hold.released.notify_one();
        self.hold.answered.notified().await;
    }
}

async fn carry(mut client: TcpStream, etcd: String, hold: Arc<Hold>) -> io::Result<()> {
    let mut etcd = TcpStream::connect(etcd).await?;
    let (mut request, mut answer) = (Vec::with_capacity(1 << 16), Vec::with_capacity(1 << 16));
    loop {
        tokio::select! {
            read = client.read_buf(&mut request) => if read? == 0 { return Ok(()) },
            read = etcd.read_buf(&mut answer) => if read? == 0 { return Ok(()) },
        }
        if contains(&request, hold.marker) && !hold.used.swap(true, Ordering::Relaxed) {
            break;
        }
        etcd.write_all(&request).await?;
        client.write_all(&answer).await?;
        request.clear();
        answer.clear();
    }
    drop(client);
    hold.released.notified().await;
    etcd.write_all(&request).await?;
    // Other requests were under way too, so the answer has come when etcd has fallen silent.
    while let Ok(Ok(1..)) = timeout(Duration::from_millis(500), etcd.read_buf(&mut answer)).await {}
    hold.answered.notify_one();
    Ok(())
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}
