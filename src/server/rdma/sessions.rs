//! The open rc-v2 sessions. READY and CANCEL may come to any ring, and reach a session's task through this table.

use super::faults::malformed;
use super::offer::{self, COOKIE_HEADER, Offer, Ready};
use crate::protocol::http::Fields;
use crate::server::fault::Fault;
use crate::server::reply::Reply;
use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use tokio::sync::oneshot;

pub type SessionId = [u8; 16];
/// Where the reply goes that a connection is waiting for.
pub type Answer = oneshot::Sender<Result<Reply, Fault>>;

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<SessionId, Entry>>);

struct Entry {
    cookie: u32,
    queue_pair: u32,
    /// Taken by READY.
    start: Option<oneshot::Sender<(Ready, Answer)>>,
    _open: oneshot::Sender<()>,
}

/// A session's side of its entry.
pub struct Signals {
    pub ready: oneshot::Receiver<(Ready, Answer)>,
    /// Resolves when the entry is removed.
    pub cancelled: oneshot::Receiver<()>,
}

impl Sessions {
    pub fn insert(&self, id: SessionId, offer: &Offer) -> Signals {
        let ((start, ready), (_open, cancelled)) = (oneshot::channel(), oneshot::channel());
        let entry = Entry { cookie: offer.cookie, queue_pair: offer.peer.queue_pair, start: Some(start), _open };
        self.lock().insert(id, entry);
        Signals { ready, cancelled }
    }

    pub fn remove(&self, id: &SessionId) {
        self.lock().remove(id);
    }

    /// Starts the transfer, and answers when it is over.
    pub async fn ready(&self, fields: &Fields) -> Result<Reply, Fault> {
        let (id, cookie, ready) = (offer::session_id(fields)?, offer::cookie(fields)?, Ready::parse(fields)?);
        let start = match self.lock().get_mut(&id).ok_or_else(no_such_session)? {
            entry if entry.cookie != cookie => return Err(wrong_cookie()),
            entry if entry.queue_pair != ready.queue_pair => return Err(malformed("x-amz-rdma-qpn")),
            entry => entry.start.take().ok_or(Fault::new(409, "RdmaSessionConflict", "READY was sent already"))?,
        };
        let (answer, answered) = oneshot::channel();
        start.send((ready, answer)).map_err(|_| no_such_session())?;
        answered.await.map_err(|_| no_such_session())?
    }

    /// A session that is gone already is no error.
    pub fn cancel(&self, fields: &Fields) -> Result<Reply, Fault> {
        let id = offer::session_id(fields)?;
        let cookie = fields.get(COOKIE_HEADER).map(|_| offer::cookie(fields)).transpose()?;
        let mut sessions = self.lock();
        if sessions.get(&id).zip(cookie).is_some_and(|(entry, cookie)| entry.cookie != cookie) {
            return Err(wrong_cookie());
        }
        sessions.remove(&id);
        Ok(Reply::new(204))
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<SessionId, Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn no_such_session() -> Fault {
    Fault::new(404, "NoSuchRdmaSession", "The session does not exist: it may have expired or been cancelled")
}

fn wrong_cookie() -> Fault {
    Fault::denied("The cookie is not this session's")
}
