//! rc-v3: an ordinary GET, PUT or UploadPart, whose bytes move over a connection to the address in its token.

use super::faults::{malformed, transfer_failed};
use super::staging::{self, Destination};
use super::transfers::Transfers;
use crate::protocol::rdma::reply::{DIAL_REPLY_HEADER, DialReply};
use crate::protocol::rdma::token::{DIAL_TOKEN_HEADER, DialToken};
use crate::server::content::Content;
use crate::server::fault::Fault;
use crate::server::reply::Reply;
use crate::server::request::Request;
use crate::server::route::Call;
use crate::server::state::State;
use crate::server::{calls, digest};
use objring_runtime::rdma::{Lease, Memory, Remote};

pub async fn answer(transfers: &Transfers, state: &State, call: Call, request: &Request) -> Result<Reply, Fault> {
    let is_usable =
        |token: &DialToken| token.len > 0 && token.listener.port() != 0 && !token.listener.ip().is_unspecified();
    let token = request.fields.get(DIAL_TOKEN_HEADER).and_then(DialToken::parse).filter(is_usable);
    let token = token.ok_or_else(|| malformed(DIAL_TOKEN_HEADER))?;
    digest::verify_signed_hash(&request.fields, &[])?;
    let _place = transfers.take_place()?;
    match call {
        Call::GetObject => get(transfers, state, request, token).await,
        _ => put(transfers, state, call, request, token).await,
    }
}

async fn get(transfers: &Transfers, state: &State, request: &Request, token: DialToken) -> Result<Reply, Fault> {
    let mut reply = calls::get::object(&state.store, request)?;
    let Some((content, range)) = reply.take_content() else { return Ok(reply) };
    let len = range.end - range.start;
    if len != token.len {
        let message = format!("The token is for {} bytes, and the request for {len}", token.len);
        return Err(Fault::new(400, "InvalidRdmaRequest", message));
    }
    let lease = Lease::new(&transfers.device, Memory::Readable(staging::source(&state.store, &content, range)?));
    let transfer = async {
        lease.dial(token.listener).await?;
        lease.write(window(token), None).await
    };
    transfers.in_time(transfer).await?;
    lease.end().await.map_err(transfer_failed)?;
    Ok(confirm(reply, token))
}

async fn put(
    transfers: &Transfers,
    state: &State,
    call: Call,
    request: &Request,
    token: DialToken,
) -> Result<Reply, Fault> {
    let destination = Destination::new(state, &transfers.device, call, request, token.len)?;
    let transfer = async {
        destination.lease.dial(token.listener).await?;
        destination.lease.read(window(token)).await
    };
    transfers.in_time(transfer).await?;
    let bytes = destination.close().await?;
    digest::verify_md5(&request.fields, &bytes)?;
    Ok(confirm(staging::store(&state.store, call, request, Content::new([bytes]))?, token))
}

fn window(token: DialToken) -> Remote {
    Remote { address: token.address, len: token.len, key: token.key }
}

fn confirm(reply: Reply, token: DialToken) -> Reply {
    let status = reply.status();
    reply.header(DIAL_REPLY_HEADER, DialReply { status, count: token.len })
}
