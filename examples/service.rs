//! A tokio service that answers `GET /KEY` by streaming that object from a bucket.
//!
//! ```sh
//! export AWS_ACCESS_KEY_ID=key AWS_SECRET_ACCESS_KEY=secret AWS_ENDPOINT_URL=http://127.0.0.1:9000
//! cargo run -- serve &
//! cargo run -- cp README.md s3://test/readme
//! cargo run --example service -- test 127.0.0.1:8080 &
//! curl http://127.0.0.1:8080/readme
//! ```

use objring::{BoxError, Client, ErrorKind};
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const REQUEST_MAX_BYTES: u64 = 16 << 10;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let mut arguments = std::env::args().skip(1);
    let (bucket, address) = arguments.next().zip(arguments.next()).ok_or("usage: service BUCKET ADDRESS")?;
    // One client serves every task. The transfers run on its ring threads, and the tasks only await them.
    let client = Client::from_env()?;
    let listener = TcpListener::bind(address).await?;
    println!("http://{}", listener.local_addr()?);
    loop {
        let (socket, _) = listener.accept().await?;
        let (client, bucket) = (client.clone(), bucket.clone());
        tokio::spawn(async move {
            if let Err(error) = answer(socket, &client, &bucket).await {
                eprintln!("{error}");
            }
        });
    }
}

async fn answer(mut socket: TcpStream, client: &Client, bucket: &str) -> Result<(), BoxError> {
    let key = read_key(&mut socket).await?;
    match client.get((bucket, key)).reader().await {
        Ok(mut object) => {
            let size = object.info().size().ok_or("the server gave no size")?;
            socket.write_all(head("200 OK", size).as_bytes()).await?;
            // A slow visitor slows only its own download, and one that leaves cancels it.
            tokio::io::copy_buf(&mut object, &mut socket).await?;
        }
        Err(error) => {
            let status = if error.kind() == ErrorKind::NotFound { "404 Not Found" } else { "502 Bad Gateway" };
            socket.write_all(head(status, 0).as_bytes()).await?;
            return Err(error.into());
        }
    }
    Ok(())
}

async fn read_key(socket: &mut TcpStream) -> Result<String, BoxError> {
    let mut lines = BufReader::new(socket.take(REQUEST_MAX_BYTES)).lines();
    let first = lines.next_line().await?.unwrap_or_default();
    while lines.next_line().await?.is_some_and(|line| !line.is_empty()) {}
    let path = first.strip_prefix("GET /").and_then(|rest| rest.split([' ', '?']).next()).ok_or("not a GET")?;
    Ok(percent_decode_str(path).decode_utf8()?.into_owned())
}

fn head(status: &str, length: u64) -> String {
    format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n")
}
