//! Tells the failure of one object from one that every other object would meet too.

use crate::failure::Failure;
use crate::options::Globals;
use objring::{Client, Error, ErrorKind, Location, TransportChoice};
use std::cell::{Cell, OnceCell};
use std::error::Error as _;
use std::io;
use std::time::{Duration, Instant};

/// The server's codes for what is wrong with the identity, the bucket or the options, whatever the key.
const GENERAL_CODES: [&str; 21] = [
    "AccountProblem",
    "AllAccessDisabled",
    "AuthorizationHeaderMalformed",
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidAccessKeyId",
    "InvalidBucketName",
    "InvalidSecurity",
    "InvalidStorageClass",
    "InvalidToken",
    "InvalidTokenId",
    "MetadataTooLarge",
    "NoSuchBucket",
    "NotSignedUp",
    "PermanentRedirect",
    "QuotaExceeded",
    "RequestTimeTooSkewed",
    "TokenRefreshRequired",
    "UserSuspended",
    "XMinioAdminBucketQuotaExceeded",
    "XMinioStorageFull",
];
const INSUFFICIENT_STORAGE: u16 = 507;

/// It need not exist or be allowed: any refusal shows that the server is there, and takes the signature.
const PLAIN_KEY: &str = ".objring-probe";
const PROBE_ATTEMPTS: u32 = 2;
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_LIFETIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Judge {
    /// A client of its own for each store, so that the question does not queue behind the transfers.
    askers: OnceCell<Vec<(Client, Location)>>,
    /// The two of a copy between stores.
    stores: OnceCell<Vec<(Globals, Location)>>,
    answered_at: Cell<Option<Instant>>,
}

#[derive(PartialEq, Eq)]
enum Reach {
    One,
    /// Also what a proxy does to one odd key, or a server to one damaged object.
    Unclear,
    All,
}

impl Judge {
    pub fn ask_at(&self, stores: Vec<(Globals, Location)>) {
        self.stores.get_or_init(|| stores);
    }

    pub async fn is_hopeless(&self, failure: &Failure, globals: &Globals) -> bool {
        let Failure::Call(error) = failure else { return false };
        match (reach(error), error.location()) {
            (Reach::Unclear, Some(location)) => self.plain_request_fails_too(location, globals).await,
            (reach, _) => reach == Reach::All,
        }
    }

    async fn plain_request_fails_too(&self, beside: &Location, globals: &Globals) -> bool {
        if self.answered_at.get().is_some_and(|time| time.elapsed() < ANSWER_LIFETIME) {
            return false;
        }
        let asker = |(globals, place): &(Globals, Location)| {
            let builder = globals.client_builder().threads(1).transport(TransportChoice::Tcp);
            Some((builder.max_attempts(PROBE_ATTEMPTS).build().ok()?, place.clone()))
        };
        let stores = self.stores.get_or_init(|| vec![(globals.clone(), beside.clone())]);
        for (asker, place) in self.askers.get_or_init(|| stores.iter().filter_map(asker).collect()) {
            let answer = asker.get((place.bucket(), PLAIN_KEY)).range(..1).timeout(PROBE_TIMEOUT).await;
            if answer.is_err_and(|error| reach(&error) != Reach::One) {
                return true;
            }
        }
        self.answered_at.set(Some(Instant::now()));
        false
    }
}

fn reach(error: &Error) -> Reach {
    let code = error.code().unwrap_or_default();
    match error.kind() {
        _ if GENERAL_CODES.contains(&code) || error.status() == Some(INSUFFICIENT_STORAGE) => Reach::All,
        ErrorKind::Credentials | ErrorKind::Stopped => Reach::All,
        ErrorKind::Io if error.source().and_then(|cause| cause.downcast_ref()).is_some_and(is_no_room) => Reach::All,
        ErrorKind::AccessDenied if code == "SignatureDoesNotMatch" || is_garages_bad_identity(error) => Reach::Unclear,
        ErrorKind::Connect | ErrorKind::Tls | ErrorKind::Proxy => Reach::Unclear,
        ErrorKind::Disconnected | ErrorKind::TimedOut | ErrorKind::Protocol => Reach::Unclear,
        // A server that throttles lets some through, and may not pick the probe.
        _ if error.status().is_some_and(|status| status >= 500) && code != "SlowDown" => Reach::Unclear,
        _ => Reach::One,
    }
}

/// Garage says AccessDenied for these too.
fn is_garages_bad_identity(error: &Error) -> bool {
    let message = error.to_string();
    ["Forbidden: Invalid signature", "Forbidden: No such key"].iter().any(|words| message.contains(words))
}

fn is_no_room(error: &io::Error) -> bool {
    use io::ErrorKind::{QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | ReadOnlyFilesystem)
}
