//! The memory limit, as a budget that bends. It counts what the client holds, and not what the caller has.

use std::collections::BTreeMap;

/// The least that a stream's chunk is cut down to.
const CHUNK_MIN_BYTES: u64 = 16 << 10;
const SMALL_MAX_BYTES: u64 = 256 << 10;
const SMALL_TOTAL_BYTES: u64 = 8 << 20;

/// What memory is held for. The first three are on top of the limit, so that they stop nothing and nothing stops them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// The one chunk that each stream is sure of.
    Assured,
    /// A small result.
    Small,
    /// A result that waits behind another in a batch. With the assured chunks, these keep to a quarter of the limit.
    Queued,
    /// Bytes that no reader has asked for yet. They get half of the limit, and are taken back when others need it.
    ReadAhead,
    /// A whole result or part.
    Whole,
    /// A writer's part, which grows with what it is given and can be sent only once it is full.
    Filling,
}

#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub(crate) class: Class,
    pub(crate) bytes: u64,
    /// The stream that it belongs to, or zero.
    pub(crate) holder: u64,
    /// The same for its tenant.
    pub(crate) tenant: u64,
    /// For [`Class::Filling`], the size of the full part.
    pub(crate) part_size: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Now,
    /// What is moving, or can be taken back, will make room. Later needs must not take that first.
    Soon,
    /// Its holder has memory already, and it can wait for that to go.
    AfterItsOwn,
    /// Only callers can make room.
    UpToCallers,
}

#[derive(Clone, Copy, Default)]
struct Amounts([u64; 6]);

#[derive(Clone, Copy, Default)]
struct Holding {
    bytes: Amounts,
    part_size: u64,
    /// While it is among the few writers that may grow in a crowd: how many more ticks it may be idle for.
    favoured: Option<u8>,
    /// The tick in which its part last grew.
    grew_at: u64,
}

#[derive(Default)]
pub(super) struct Memory {
    limit: u64,
    total: Amounts,
    /// What waits for a caller.
    parked: Amounts,
    pub(super) peak: u64,
    holders: BTreeMap<u64, Holding>,
    writers: Writers,
    /// For each tenant: its whole results and parts that are moving, and so will be freed without its caller.
    moving: BTreeMap<u64, u64>,
    /// Whether there are several tenants.
    pub(super) is_shared: bool,
    pub(super) ticks: u64,
    /// The whole results that wait for their callers, by the tick in which they began to.
    parked_since: BTreeMap<u64, u64>,
    pub(super) waiting_writers: usize,
}

/// Of the parts that are being filled.
#[derive(Default)]
struct Writers {
    /// What they would take if all were full.
    claimed: u64,
    largest_part: u64,
    fullest: u64,
    favoured: u64,
    /// The tick in which the fullest last grew.
    fullest_grew_at: u64,
}

impl Amounts {
    fn of(&self, classes: &[Class]) -> u64 {
        classes.iter().map(|class| self.0[*class as usize]).sum()
    }

    fn all(&self) -> u64 {
        self.0.iter().sum()
    }
}

impl Memory {
    pub(super) fn new(limit: u64) -> Memory {
        Memory { limit, ..Memory::default() }
    }

    /// The bytes in use, and those among them that wait for a caller.
    pub(super) fn gauges(&self) -> (u64, u64) {
        (self.total.all(), self.parked.all() + self.total.of(&[Class::Filling]))
    }

    /// The size of an assured chunk: `wanted`, or less if many streams have one.
    pub(super) fn assured_len(&self, wanted: u64) -> u64 {
        let free = (self.limit / 4).saturating_sub(self.total.of(&[Class::Assured, Class::Queued]));
        wanted.min((free / 2 / CHUNK_MIN_BYTES).max(1) * CHUNK_MIN_BYTES)
    }

    pub(super) fn counts_as_small(&self, need: Need) -> bool {
        let fits = need.bytes <= SMALL_MAX_BYTES && self.total.of(&[Class::Small]) + need.bytes <= SMALL_TOTAL_BYTES;
        need.class == Class::Whole && fits && self.holding(need.holder).bytes.all() == 0
    }

    pub(super) fn judge(&self, need: Need) -> Verdict {
        use Class::*;
        let (limit, holding) = (self.limit, self.holding(need.holder));
        let with = |classes: &[Class]| self.total.of(classes) + need.bytes;
        let now_if = |fits: bool| if fits { Verdict::Now } else { Verdict::AfterItsOwn };
        let (all, blocking) = (self.total.all() + need.bytes, with(&[ReadAhead, Whole, Filling]));
        // A tenant whose server is slow leaves a quarter to the others, as a stream does.
        let tenant_has_others = self.is_shared && self.moving.contains_key(&need.tenant);
        let has_others = holding.bytes.of(&[Small, Whole]) > 0;
        match need.class {
            Assured | Small => Verdict::Now,
            ReadAhead => now_if(all <= limit / 2),
            Queued => now_if(all <= limit / 4 * 3 && with(&[Assured, Queued]) <= limit / 4),
            _ if tenant_has_others && self.moving[&need.tenant] + need.bytes > limit / 4 * 3 => Verdict::AfterItsOwn,
            Filling if has_others => now_if(self.may_fill(need, holding) && blocking <= limit / 4 * 3),
            Filling if !self.may_fill(need, holding) => Verdict::UpToCallers,
            _ if has_others => now_if(blocking <= limit / 4 * 3),
            _ if blocking <= limit => Verdict::Now,
            _ if self.parked.of(&[Whole]) + with(&[Filling]) <= limit => Verdict::Soon,
            _ => Verdict::UpToCallers,
        }
    }

    /// The banker's rule: the fullest part must be able to fill up, after which there is room for any other to.
    fn may_fill(&self, need: Need, holding: Holding) -> bool {
        let (held, writers) = (holding.bytes.of(&[Class::Filling]), &self.writers);
        let others = self.total.of(&[Class::Filling]) + need.bytes - writers.fullest.max(held + need.bytes);
        let has_a_turn = holding.favoured.is_some() || writers.favoured < self.limit / 2 / need.part_size;
        others + writers.largest_part.max(need.part_size) <= self.limit
            && (has_a_turn || held >= writers.fullest || !self.is_crowded())
    }

    /// If all writers grew alike from here, they would spread the memory so thinly that one at a time could finish.
    /// One task that feeds several writers never has two waiting, and could not feed the favoured while it waited.
    fn is_crowded(&self) -> bool {
        self.waiting_writers > 1
            && self.writers.claimed > self.limit
            && self.total.of(&[Class::Filling]) > self.limit / 2
    }

    pub(super) fn take(&mut self, need: Need) {
        let crowded = need.class == Class::Filling && self.is_crowded();
        self.total.0[need.class as usize] += need.bytes;
        self.peak = self.peak.max(self.total.all());
        self.count_moving(need, true);
        if need.holder == 0 {
            return;
        }
        let (holding, writers) = (self.holders.entry(need.holder).or_default(), &mut self.writers);
        holding.bytes.0[need.class as usize] += need.bytes;
        if need.class == Class::Filling {
            writers.claimed =
                writers.claimed + need.part_size - std::mem::replace(&mut holding.part_size, need.part_size);
            writers.largest_part = writers.largest_part.max(need.part_size);
            if holding.bytes.of(&[Class::Filling]) >= writers.fullest {
                (writers.fullest, writers.fullest_grew_at) = (holding.bytes.of(&[Class::Filling]), self.ticks);
            }
            writers.favoured += u64::from(crowded && holding.favoured.replace(1).is_none());
            holding.grew_at = self.ticks;
        }
    }

    /// All of a holder's [`Class::Filling`] bytes go at once.
    pub(super) fn release(&mut self, need: Need) {
        self.total.0[need.class as usize] -= need.bytes;
        self.count_moving(need, false);
        let Some(holding) = self.holders.get_mut(&need.holder) else { return };
        holding.bytes.0[need.class as usize] -= need.bytes;
        let ends_a_part = need.class == Class::Filling && holding.bytes.of(&[Class::Filling]) == 0;
        if ends_a_part {
            self.writers.claimed -= std::mem::take(&mut holding.part_size);
            self.writers.favoured -= u64::from(holding.favoured.take().is_some());
        }
        if holding.bytes.all() == 0 {
            self.holders.remove(&need.holder);
        }
        if need.class == Class::Filling {
            let writing = || self.holders.values();
            self.writers.fullest = writing().map(|holding| holding.bytes.of(&[Class::Filling])).max().unwrap_or(0);
            self.writers.largest_part = writing().map(|holding| holding.part_size).max().unwrap_or(0);
        }
    }

    /// `since` is the tick in which it was parked.
    pub(super) fn set_parked(&mut self, need: Need, since: u64, parked: bool) {
        let total = &mut self.parked.0[need.class as usize];
        *total = if parked { *total + need.bytes } else { *total - need.bytes };
        self.count_moving(need, !parked);
        if need.class == Class::Whole {
            change(&mut self.parked_since, since, need.bytes, parked);
        }
    }

    fn count_moving(&mut self, need: Need, more: bool) {
        if need.class == Class::Whole {
            change(&mut self.moving, need.tenant, need.bytes, more);
        }
    }

    /// Whether what callers have left untouched for this many `ticks` is by itself enough to stop `need`.
    ///
    /// A writer that waits is not idle, for as long as the fullest one, which it waits for, grows.
    pub(super) fn is_stopped_by_idle_callers(&self, need: Need, ticks: u64, is_waiting: impl Fn(u64) -> bool) -> bool {
        let Some(before) = self.ticks.checked_sub(ticks) else { return false };
        let is_idle = |holder: u64, holding: &Holding| {
            holder != need.holder
                && holding.grew_at <= before
                && (self.writers.fullest_grew_at <= before || !is_waiting(holder))
        };
        let idle = self.holders.iter().filter(|(holder, holding)| is_idle(**holder, holding));
        let parts = idle.map(|(_, holding)| holding.bytes.of(&[Class::Filling]));
        let own = self.holding(need.holder).bytes.of(&[Class::Filling]) + need.bytes;
        let (filling, fullest) = parts.fold((own, own), |(sum, most), bytes| (sum + bytes, most.max(bytes)));
        let results: u64 = self.parked_since.range(..=before).map(|(_, bytes)| bytes).sum();
        let is_unsafe = need.class == Class::Filling
            && filling - fullest + self.writers.largest_part.max(need.part_size) > self.limit;
        self.judge(need) == Verdict::UpToCallers && (filling + results > self.limit || is_unsafe)
    }

    /// Favoured writers that have not grown for a whole tick make way for others.
    pub(super) fn tick(&mut self) {
        self.ticks += 1;
        for holding in self.holders.values_mut().filter(|holding| holding.favoured.is_some()) {
            holding.favoured = holding.favoured.and_then(|ticks| ticks.checked_sub(1));
            self.writers.favoured -= u64::from(holding.favoured.is_none());
        }
    }

    pub(super) fn read_ahead_of(&self, holder: u64) -> u64 {
        self.holding(holder).bytes.of(&[Class::ReadAhead])
    }

    pub(super) fn furthest_ahead(&self) -> Option<u64> {
        let any = self.total.of(&[Class::ReadAhead]) > 0;
        let holders = any.then_some(&self.holders)?.iter();
        holders.max_by_key(|(_, holding)| holding.bytes.of(&[Class::ReadAhead])).map(|(holder, _)| *holder)
    }

    #[cfg(test)]
    pub(super) fn is_within_the_limit(&self) -> bool {
        self.total.of(&[Class::ReadAhead, Class::Whole, Class::Filling]) <= self.limit
    }

    #[cfg(test)]
    pub(super) fn is_at_rest(&self) -> bool {
        self.total.all() + self.parked.all() + self.writers.claimed + self.writers.favoured == 0
            && self.holders.len() + self.moving.len() + self.parked_since.len() + self.waiting_writers == 0
    }

    fn holding(&self, holder: u64) -> Holding {
        self.holders.get(&holder).copied().unwrap_or_default()
    }
}

/// Keeps no entry for nothing.
fn change(amounts: &mut BTreeMap<u64, u64>, key: u64, bytes: u64, more: bool) {
    let amount = amounts.entry(key).or_default();
    *amount = if more { *amount + bytes } else { *amount - bytes };
    if *amount == 0 {
        amounts.remove(&key);
    }
}
