//! Which server runs which partition of each query, and how a server that has lost one is kept from committing.
//!
//! The service's group says which servers are alive, and makes one of them the *assignor*. That one writes an
//! [`Assignment`] for each query to a compacted topic, under a transactional id that fences the assignor before it. Each
//! run of a server is a *member*, and writes an [`Announcement`] there: the transactional ids of its workers, and what it
//! has warmed or released.
//!
//! ```text
//! a move:     Running, with an heir ─▶ the heir announces that it is warm ─▶ Releasing
//!             ─▶ the owner commits, and announces that it has released ─▶ Running on the heir
//! a failure:  Revoked ─▶ the assignor fences each id that the owner has announced ─▶ Running on another server
//! ```
//!
//! A worker announces an id, *then* takes it, and *then* reads the topic to its end, before it commits. The assignor
//! writes the revocation, *then* reads the announced ids, and *then* fences them. So a worker either is fenced or has
//! seen the revocation.

mod announcer;
mod assignor;
mod balance;
mod membership;
mod records;
mod transitions;

pub(crate) use self::announcer::{Announcer, KeepAnnounced};
pub(crate) use self::assignor::Assignor;
pub(crate) use self::membership::Membership;
pub(crate) use self::records::{Announcement, Assignment, Owner, Phase, Progress, View};
