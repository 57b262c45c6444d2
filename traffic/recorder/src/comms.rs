//! The live communicators, windows and files. Each has an identifier that all its members derive
//! alike, without a message.

use std::collections::VecDeque;
use std::sync::Arc;

use bytemuck::Zeroable;
use calls::layout::{self, Record, mix};

use crate::abi::{Abi, Handle};
use crate::library;
use crate::map::{Map, Table};

/// The most kinds of `Kind::Join` that are told apart.
const MOST_JOINS: usize = 4096;

/// The world ranks that a communicator's ranks stand for; `None` for the world's own order.
#[derive(Clone, Default)]
pub struct Peers(Option<Arc<[u32]>>);

impl Peers {
    /// `rank` must be in range.
    #[inline(always)]
    pub fn world_rank(&self, rank: u32) -> u32 {
        self.0
            .as_ref()
            .and_then(|ranks| ranks.get(rank as usize))
            .map_or(rank, |&rank| rank)
    }
}

#[derive(Clone)]
pub struct Comm {
    pub id: u64,
    pub rank: u32,
    /// The size of the group that messages reach: the remote one, where there are two.
    pub size: u32,
    pub peers: Peers,
    pub members: u32,
    pub collectives: u32,
    /// Its place in the record, if that had room.
    pub place: Option<usize>,
}

impl Comm {
    #[inline(always)]
    pub fn is_between_groups(&self) -> bool {
        self.members != self.size
    }

    /// Identifies what the latest collective has made.
    pub fn offspring(&self) -> u64 {
        mix(self.id, self.collectives.into())
    }
}

/// Where a new communicator's identifier comes from, beside its members.
pub enum Origin {
    /// A collective over all members of another; see `Comm::offspring`.
    Collective(u64),
    /// A call with this tag by the new members alone, who make such calls in one order.
    Join(i32),
}

#[derive(Default)]
pub struct Comms {
    live: Table<Comm>,
    /// Places in the record. They are reused late, as other ranks may still wait on what was there.
    freed: VecDeque<usize>,
    joins: Map<u64, u64>,
}

impl Comms {
    #[inline(always)]
    pub fn get(&mut self, handle: Handle) -> Option<&mut Comm> {
        self.live.get(handle)
    }

    pub fn add_predefined(&mut self, record: &mut Record, abi: &Abi) {
        let (rank, size) = (record.header.world_rank, record.header.world_size);
        let peers = Peers::default();
        let world = Comm {
            id: layout::WORLD,
            rank,
            size,
            peers,
            members: size,
            collectives: 0,
            place: None,
        };
        self.insert(record, abi.world, world);
        self.add(record, abi, abi.this_process, Origin::Collective(0));
    }

    /// Adds a copy of `parent` that its latest collective has made.
    pub fn add_duplicate(&mut self, record: &mut Record, handle: Handle, parent: Comm) {
        let id = parent.offspring() | 1;
        self.insert(
            record,
            handle,
            Comm {
                id,
                collectives: 0,
                ..parent
            },
        );
    }

    /// One that reaches beyond the world stays unknown on all its members.
    pub fn add(
        &mut self,
        record: &mut Record,
        abi: &Abi,
        handle: Handle,
        origin: Origin,
    ) -> Option<()> {
        self.remove(handle);
        let (own, remote) = library::members(abi, handle)?;
        let hash = |ranks: &Vec<u32>| ranks.iter().fold(0, |hash, &rank| mix(hash, rank.into()));
        let groups = hash(&own).wrapping_add(remote.as_ref().map_or(0, hash));
        let origin = match origin {
            Origin::Collective(origin) => origin,
            Origin::Join(tag) => self.count_join(record, mix(groups, tag as u64))?,
        };
        let rank = own
            .iter()
            .position(|&rank| rank == record.header.world_rank)? as u32;
        let members = (own.len() + remote.as_ref().map_or(0, Vec::len)) as u32;
        let peers = remote.unwrap_or(own);
        let size = peers.len() as u32;
        let peers = Peers((!peers.iter().copied().eq(0..size)).then(|| peers.into()));
        let id = mix(origin, groups) | 1;
        self.insert(
            record,
            handle,
            Comm {
                id,
                rank,
                size,
                peers,
                members,
                collectives: 0,
                place: None,
            },
        );
        Some(())
    }

    fn count_join(&mut self, record: &mut Record, kind: u64) -> Option<u64> {
        if self.joins.len() >= MOST_JOINS && !self.joins.contains_key(&kind) {
            record.header.has_gaps = 1;
            return None;
        }
        let count = self.joins.entry(kind).or_default();
        *count += 1;
        Some(mix(kind, *count))
    }

    fn insert(&mut self, record: &mut Record, handle: Handle, mut comm: Comm) {
        self.remove(handle);
        let shown = layout::Comm {
            id: comm.id,
            members: comm.members,
            ..Zeroable::zeroed()
        };
        comm.place = record.comms.push(shown).or_else(|| self.freed.pop_front());
        if let Some(place) = comm.place {
            record.comms[place] = shown;
        }
        self.live.insert(handle, comm);
    }

    pub fn remove(&mut self, handle: Handle) {
        self.freed
            .extend(self.live.remove(handle).and_then(|comm| comm.place));
    }
}
