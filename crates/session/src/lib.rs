//! One client's session, whatever its protocol: who is calling, and what they have `SET` and `DEFINE`d.
//!
//! A front makes a [`Session`] for its caller, has it screen what the client sends, and hands both to the engine.
//!
//! ```
//! use freshet_session::{Caller, Denial, Role, Session};
//! use freshet_settings::Settings;
//!
//! let session = Session::of(Caller::new("ann".into(), Some(Role::Reader)));
//! assert!(session.screen_script("SHOW STREAMS;", &Settings::default()).is_ok());
//! let denial = session.screen_script("SHOW STREAMS; DROP STREAM clicks;", &Settings::default()).unwrap_err();
//! let Denial::Forbidden { message, .. } = denial else { panic!() };
//! assert_eq!(message, "this statement needs the role admin, and ann has the role reader");
//! ```

mod caller;
mod denial;
mod role;
mod screening;
mod session;

pub use caller::Caller;
pub use denial::Denial;
pub use role::Role;
pub use session::Session;
