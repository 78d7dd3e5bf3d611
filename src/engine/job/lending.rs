//! The caller's memory, for as long as a job has it. A cancel ends only once nothing can touch it any more.

use super::activity::Active;
use super::call::Call;
use super::control::Control;
use super::run::Job;
use super::tenant::Tenant;
use crate::data::Memory;
use crate::protocol::s3::payload::Payload;
use bytes::Bytes;

impl Job {
    /// A stand-in for the job to fill, and a future that gives the memory back.
    pub(crate) fn lend(&self, memory: Memory) -> (Memory, impl Future<Output = Option<Memory>> + Send + use<>) {
        let (lent, loan) = memory.lend();
        let Some(control) = &self.control else { return (lent, loan) };
        // The caller's future may be dropped, or not polled, so a loan within its loan is watched instead.
        let (lent, inner) = lent.lend();
        watch(&self.tenant, control, inner);
        (lent, loan)
    }
}

impl Call {
    /// The same bytes, whose last use a cancel waits for.
    pub(crate) fn watched(&self, payload: Payload) -> Payload {
        struct Watched(Bytes, #[expect(dead_code, reason = "it is only held")] Active);
        impl AsRef<[u8]> for Watched {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        let Some(control) = &self.control else { return payload };
        let Some(bytes) = payload.on_gpu() else {
            return payload.chunks().map(|chunk| Bytes::from_owner(Watched(chunk.clone(), control.active()))).collect();
        };
        let (lent, loan) = bytes.lend();
        watch(&self.tenant, control, loan);
        lent.into()
    }
}

fn watch(tenant: &Tenant, control: &Control, loan: impl Future + Send + 'static) {
    let active = control.active();
    let watching = tenant.engine.nearest_ring().spawn(async move || {
        drop(loan.await);
        drop(active);
    });
    watching.detach();
}
