//! The command topic, and what it adds up to.

mod command;
mod id;
mod replica;
mod service;
mod topic;

pub use self::command::put_query;
pub(crate) use self::command::{Command, Effect, Launch, stored_topic_id};
pub(crate) use self::id::command_id;
pub(crate) use self::replica::{Proposal, Replica, Turn, outrun};
pub(crate) use self::service::{Deployment, Service, Version};
pub(crate) use self::topic::CommandTopic;
