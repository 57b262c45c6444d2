//! The two sides of a call: what it sends, and what it receives.

use crate::call::Role;

/// The roles that describe one of a call's buffers.
#[derive(Clone, Copy, PartialEq)]
pub struct Side {
    pub buffer: Role,
    pub count: Role,
    pub counts: Role,
    pub offsets: Role,
    pub datatype: Role,
    pub datatypes: Role,
    pub peer: Role,
    pub tag: Role,
}

pub const SENT: Side = Side {
    buffer: Role::SendBuffer,
    count: Role::SendCount,
    counts: Role::SendCounts,
    offsets: Role::SendOffsets,
    datatype: Role::SendType,
    datatypes: Role::SendTypes,
    peer: Role::Dest,
    tag: Role::SendTag,
};

pub const RECEIVED: Side = Side {
    buffer: Role::RecvBuffer,
    count: Role::RecvCount,
    counts: Role::RecvCounts,
    offsets: Role::RecvOffsets,
    datatype: Role::RecvType,
    datatypes: Role::RecvTypes,
    peer: Role::Source,
    tag: Role::RecvTag,
};
