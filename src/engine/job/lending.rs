//! The caller's memory, for as long as a job has it. A cancel ends only once nothing can touch it any more.

use super::call::Call;
use super::control::Control;
use super::run::Job;
use super::tenant::Tenant;
use crate::data::Memory;
use crate::protocol::s3::payload::Payload;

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
        let (Some(control), Some(hold)) = (&self.control, &self.source_hold) else { return payload };
        let Some(bytes) = payload.on_gpu() else {
            return payload.chunks().map(|chunk| hold.watch(chunk.clone())).collect();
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
